"""Draw the segments of a pretraining example from a table of spans."""

from typing import Any

import numpy as np
from datasets import Dataset


class SentencePairs:
    """Indexed by (epoch, row). An example depends on that and the seed alone, not on its worker.

    Without `next_sentence` an example is one segment: the whole span.
    """

    def __init__(
        self, spans: Dataset, room: int, next_sentence: bool, seed: int, is_training: bool = False
    ) -> None:
        self.spans, self.room, self.next_sentence, self.seed = spans, room, next_sentence, seed
        self.is_training = is_training

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, key: tuple[int, int]) -> dict[str, Any]:
        """Its `rng` goes on to draw the masks."""
        epoch, row = key
        rng, span = np.random.default_rng([self.seed, epoch, row]), self.spans[row]
        ids, ends = span["ids"], span["ends"]
        for_masks = {"rng": rng, "is_training": self.is_training}
        if not self.next_sentence:
            return {"segments": [ids], "is_random": False} | for_masks

        whole = len(ends) > 1  # a sentence that stands alone has to be split
        cut = ends[rng.integers(len(ends) - 1)] if whole else int(rng.integers(1, len(ids)))
        first, second = ids[:cut], ids[cut:]
        if is_random := rng.random() < 0.5:
            first_row = row - span["place"]
            others = range(first_row, first_row + span["count"])
            second = self._from_another_document(rng, others, len(second), self.room - cut, whole)
        return {"segments": [first, second], "is_random": is_random} | for_masks

    def _from_another_document(
        self, rng: np.random.Generator, own: range, length: int, room: int, whole: bool
    ) -> list[int]:
        """Text from outside the rows `own`, of about `length` tokens, so its length is no clue."""
        for _ in range(10):
            row = int(rng.integers(len(self) - len(own)))
            span = self.spans[row if row < own.start else row + len(own)]
            if not whole:
                return list(span["ids"][-length:])
            bounds = np.array([0, *span["ends"]])
            sizes = bounds[None] - bounds[:, None]  # of each run of its sentences
            misfit = np.where((sizes > 0) & (sizes <= room), abs(sizes - length), np.inf)
            if misfit.min() < np.inf:
                start, stop = rng.choice(np.argwhere(misfit == misfit.min()))
                return list(span["ids"][bounds[start] : bounds[stop]])
        return list(span["ids"][:length])  # no sentence was short enough

"""Make a pretraining batch: join the segments, choose the tokens to predict, and hide them.

B is the number of examples, S the window, and P the most tokens that a text can have to predict.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from seqlab.data.batch import Batch
from seqlab.errors import InputError
from seqlab.tasks.pretraining.mask_filler import BertTokens


class Masker:
    """`whole_words` and `initial_rate` are for training rows alone.

    Rows to score always have single tokens masked at `rate`, so that recipes can be compared.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        window: int,
        rate: float,
        whole_words: bool = False,
        initial_rate: float | None = None,
    ) -> None:
        if not 0 < rate <= 1:
            raise InputError(f"mask_rate lies above 0 and at most at 1, not at {rate}.")
        if initial_rate is not None and not rate <= initial_rate <= 1:
            raise InputError(
                f"The masking rate can only fall: set initial_mask_rate between mask_rate={rate} "
                f"and 1, not to {initial_rate}."
            )
        self.tokens, self.window, self.rate = BertTokens.of(tokenizer), window, rate
        self.whole_words, self.initial_rate = whole_words, initial_rate
        self.slots = _slots(rate, window)
        self.continues_word = np.zeros(tokenizer.get_vocab_size(), dtype=bool)
        if whole_words:
            self.continues_word[_inner_pieces(tokenizer)] = True
        self.is_ordinary = np.ones(tokenizer.get_vocab_size(), dtype=bool)
        self.is_ordinary[self.tokens.special] = False
        self.ordinary = np.flatnonzero(self.is_ordinary)

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> Batch:
        ids, segments = np.zeros((2, len(rows), self.window), dtype=np.int64)
        has_options = self.whole_words or self.initial_rate is not None
        has_options = has_options and any(row.get("is_training") for row in rows)
        slots = _slots(self.initial_rate or self.rate, self.window) if has_options else self.slots
        choose = self._choose_for_training if has_options else self._choose
        positions, gold = np.zeros((2, len(rows), slots), dtype=np.int64)
        mask, weights = np.zeros_like(ids, dtype=bool), np.zeros_like(gold, dtype=np.float32)
        for i, row in enumerate(rows):
            text = [self.tokens.first]
            for number, segment in enumerate(row["segments"]):
                segments[i, len(text) : len(text) + len(segment) + 1] = number
                text += [*segment, self.tokens.separator]
            ids[i, : len(text)], mask[i, : len(text)] = text, True

            chosen = choose(ids[i, : len(text)], row["rng"])
            used = slice(len(chosen))
            positions[i, used], gold[i, used], weights[i, used] = chosen, ids[i, chosen], 1
            ids[i, chosen] = self._hide(ids[i, chosen], row["rng"])
        is_random = np.array([row["is_random"] for row in rows], dtype=np.int64)
        arrays = {
            "ids": ids,  # (B, S)
            "mask": mask,  # (B, S)
            "segments": segments,  # (B, S)
            "is_random": is_random,  # (B,), 1 where the second segment is from another document
            "masked_positions": positions,  # (B, P)
            "masked_ids": gold,  # (B, P)
            "masked_weights": weights,  # (B, P), 0 in the slots that are not used
        }
        return Batch(**{name: torch.from_numpy(array) for name, array in arrays.items()})

    def _choose(self, ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        candidates = np.flatnonzero(self.is_ordinary[ids])
        # Rounding at random keeps the rate true for short texts too.
        count = int(self.rate * len(candidates) + rng.random())
        return np.sort(rng.permutation(candidates)[: min(max(count, 1), self.slots)])

    def _choose_for_training(self, ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Words or tokens in random order, so that `thinned` can keep the first few."""
        rate, candidates = self.initial_rate or self.rate, np.flatnonzero(self.is_ordinary[ids])
        words = self._starts_word(candidates, ids[candidates]).cumsum() - 1
        order = candidates[rng.random(len(candidates))[words].argsort(kind="stable")]
        count = int(rate * len(candidates) + rng.random())
        return order[: self._in_whole_words(order, ids[order], count, _slots(rate, self.window))]

    def thinned(self, batch: Batch, rate: float) -> Batch:
        """A training batch at a `rate` below the initial one: the other tokens are shown again.

        This is not left to `__call__`, since a loader's workers do not know how far training is.
        """
        ids, weights = batch.ids.numpy().copy(), batch.masked_weights.numpy().copy()
        originals = original_ids(batch).numpy()
        counts = (self.is_ordinary[originals] & batch.mask.numpy()).sum(axis=1)
        for i, used in enumerate(weights > 0):
            chosen = batch.masked_positions[i].numpy()[used]
            count = round(rate * counts[i])
            kept = self._in_whole_words(chosen, originals[i, chosen], count, len(chosen))
            ids[i, chosen[kept:]], weights[i, kept:] = originals[i, chosen[kept:]], 0
        return batch._replace(ids=torch.from_numpy(ids), masked_weights=torch.from_numpy(weights))

    def _starts_word(self, positions: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Without `whole_words`, each token counts as a word."""
        return ~(self.continues_word[ids] & (np.diff(positions, prepend=-2) == 1))

    def _in_whole_words(self, positions: np.ndarray, ids: np.ndarray, count: int, most: int) -> int:
        """The number nearest to `count` at which `positions` can be cut between two words."""
        ends = np.flatnonzero([*self._starts_word(positions, ids), True])[1:]
        ends = ends[ends <= most]
        return int(ends[abs(ends - count).argmin()]) if len(ends) else min(most, len(positions))

    def _hide(self, ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """80% become [MASK], 10% a random token, and 10% stay."""
        luck, random = rng.random(len(ids)), rng.choice(self.ordinary, len(ids))
        return np.where(luck < 0.8, self.tokens.mask, np.where(luck < 0.9, random, ids))


def original_ids(batch: Batch) -> Tensor:
    """`batch.ids` (B, S) as they were before masking."""
    shown = batch.ids.gather(1, batch.masked_positions)
    changes = (batch.masked_ids - shown) * (batch.masked_weights > 0)
    return batch.ids.scatter_add(1, batch.masked_positions, changes)


def _slots(rate: float, window: int) -> int:
    return math.ceil(round(rate * window, 9))  # 0.07 * 100 is a little over 7


def _inner_pieces(tokenizer: Tokenizer) -> list[int]:
    """The ids of the tokens that continue a word, such as ##ing."""
    if not (prefix := getattr(tokenizer.model, "continuing_subword_prefix", None)):
        raise InputError(
            "This tokenizer does not mark the pieces that continue a word: use "
            "tokenizer=wordpiece, or set task.whole_words=false."
        )
    return [number for token, number in tokenizer.get_vocab().items() if token.startswith(prefix)]

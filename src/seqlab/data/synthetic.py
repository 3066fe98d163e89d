"""The base of seeded toy data, which needs no network."""

import random
from typing import Any

from datasets import Dataset

from seqlab.data.module import TextDataModule
from seqlab.errors import InputError
from seqlab.ranges import PositiveInt


class SyntheticData(TextDataModule):
    """Draws distinct texts, so that nothing in validation or test was seen in training."""

    def __init__(
        self, train_size: PositiveInt = 4000, eval_size: PositiveInt = 500, **options: Any
    ) -> None:
        super().__init__(**options)
        self.sizes = {"test": eval_size, "validation": eval_size, "train": train_size}

    def draw(self, rng: random.Random) -> dict[str, Any]:
        """One record: a text, with its label or target if it has one."""
        raise NotImplementedError

    def load(self) -> dict[str, Dataset]:
        rng = random.Random(self.seed)
        seen: set[str] = set()

        def draw_new() -> dict[str, Any]:
            for _ in range(1000):
                record = self.draw(rng)
                if record["text"] not in seen:
                    seen.add(record["text"])
                    return record
            raise InputError(f"Ran out of new texts after {len(seen)}: lower data.train_size.")

        return {
            name: Dataset.from_list([draw_new() for _ in range(size)])
            for name, size in self.sizes.items()
        }

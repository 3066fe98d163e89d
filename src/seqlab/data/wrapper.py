"""The base of a `task.data_module`, which batches the rows of any data set in a way of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

from datasets import Dataset

from seqlab.data.module import TextDataModule
from seqlab.data.schema import Fields


class DataWrapper(TextDataModule):
    """`options` are the settings of `source`, which only loads the rows."""

    def __init__(self, source: TextDataModule, **options: Any) -> None:
        super().__init__(**options)
        self.source, self.columns, self._unset = source, dict(source.columns), source._unset

    def use_fields(self, fields: Fields) -> None:
        super().use_fields(fields)
        self.source.use_fields(fields)

    def load(self) -> Mapping[str, Dataset]:
        loaded = self.source.load()
        self.unread_splits = self.source.unread_splits
        return loaded

    def test_sources(self) -> Mapping[str, str]:
        return self.source.test_sources()

    def windows_per_batch(self, window: int) -> int:
        """Under `batch_size` and `max_tokens`, for examples of `window` tokens each."""
        limits = [self.batch_size, self.max_tokens and max(self.max_tokens // window, 1)]
        return min(filter(None, limits))

    def numbers_in_file(self, split: str) -> Sequence[int] | None:
        return self.source.numbers_in_file(split)

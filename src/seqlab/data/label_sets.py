"""The field of a multi-label task."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from seqlab.data.fields import Field, Label
from seqlab.data.labels import MOST_CLASSES
from seqlab.readers.base import tidy


@dataclass(frozen=True)
class Labels(Label):
    """Any number of class names, also none. In the batch: 0 or 1 for each, (batch, classes)."""

    nested = listed = takes_flags = True
    most_items = MOST_CLASSES
    for_lists = "set the character that joins them, as in data.label_separator=,"

    def parse(self, cell: Any) -> Any:
        if not isinstance(cell, list) or any(isinstance(x, list) for x in cell):
            raise ValueError("a list of labels is needed")
        if any(isinstance(x, dict) or re.fullmatch(r'\{".*\}', str(x)) for x in cell):
            raise ValueError("a list is needed: name the object's flags, as in [tags.a,tags.b]")
        return list(dict.fromkeys(tidy(Label.parse(self, x)) for x in cell))

    def learn(self, values: Iterable[Any]) -> list[str]:
        return super().learn(name for names in values for name in names)

    def encode(self, value: Any, learned: Sequence[str]) -> Any:
        """The number of classes, and then the index of each of this row's."""
        try:
            return [len(learned), *(Label.encode(self, name, learned) for name in value)]
        except ValueError as error:
            raise ValueError(f"{error}, and data.label_separator divides a cell") from error

    def collate(self, encoded: list[list[int]]) -> Tensor:
        marks = torch.zeros(len(encoded), encoded[0][0], dtype=torch.long)
        for row, (_, *classes) in enumerate(encoded):
            marks[row, classes] = 1
        return marks

    # As JSON, and not as the one number of a `Label`.
    cache_types: ClassVar[Any] = Field.cache_types
    to_cache: ClassVar[Any] = Field.to_cache
    from_cache: ClassVar[Any] = Field.from_cache

"""A split's records, checked and under the names that tasks use: text, pair, label, target."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from datasets import ClassLabel, Dataset

from seqlab.errors import InputError

log = logging.getLogger(__name__)

Records = dict[str, list[str]]
CHUNK = 1000  # rows in memory at a time
WHERE = "(where)"  # a column that a data set may have, with each row's file and line


@dataclass(frozen=True)
class Split:
    name: str
    rows: Dataset
    columns: Mapping[str, str]  # our name -> the data set's
    label_names: Sequence[str] | None = None  # what the label numbers 0, 1, ... stand for
    whole: "Split | None" = None  # what this split is a part of

    def __post_init__(self) -> None:
        if len(self.rows) == 0:
            raise InputError(f"The {self.name} split has no rows: add some, or remove the split.")
        for field, column in self.columns.items():
            if column not in self.rows.column_names:
                raise InputError(
                    f"The {self.name} split has no column {column!r}, only "
                    f"{', '.join(self.rows.column_names)}: set data.{field}_column."
                )

    def where(self, row: int) -> str:
        known = WHERE in self.rows.column_names
        return self.rows[row][WHERE] if known else f"Row {row + 1} of the {self.name} split"

    def chunks(self) -> Iterator[Records]:
        rows = self.rows.select_columns(list(set(self.columns.values())))
        for number, chunk in enumerate(rows.iter(CHUNK)):
            yield self.records(chunk, first_row=number * CHUNK)

    def records(self, chunk: Mapping[str, list[Any]], first_row: int) -> Records:
        return {
            field: [self._text(field, x, row) for row, x in enumerate(chunk[column], first_row)]
            for field, column in self.columns.items()
        }

    @cached_property
    def digest(self) -> str:
        """Depends on the records alone, not on where or in what format they are stored."""
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(json.dumps(chunk, sort_keys=True).encode())
        return digest.hexdigest()

    def labels(self) -> list[str]:
        if "label" not in self.columns:
            return []
        if self._declared_labels:
            return list(self._declared_labels)
        # A rare label may have fallen to validation alone.
        found = sorted({label for x in (self.whole or self).chunks() for label in x["label"]})
        for folded, count in Counter(label.casefold() for label in found).items():
            if count > 1:
                log.warning("%d labels are %r in different cases, and count apart.", count, folded)
        return found

    def hold_out(self, fraction: float, seed: int, least: int = 1) -> tuple["Split", "Split"]:
        """What remains of this split, and a seeded random part of it for validation."""
        if len(self.rows) < 2 * least:
            raise InputError(
                f"The {self.name} split has too few texts to spare {least} for validation and keep "
                f"{least}: it has {len(self.rows)}. Add texts, or divide a long one into several."
            )
        size = min(max(round(fraction * len(self.rows)), least), len(self.rows) - least)
        order = np.random.default_rng(seed).permutation(len(self.rows))
        held, rest = (
            self.rows.select(np.sort(part), keep_in_memory=True) for part in np.split(order, [size])
        )
        return replace(self, rows=rest, whole=self), replace(self, name="validation", rows=held)

    @cached_property
    def _declared_labels(self) -> Sequence[str] | None:
        feature = self.rows.features[self.columns["label"]]
        return self.label_names or (feature.names if isinstance(feature, ClassLabel) else None)

    def _text(self, field: str, value: Any, row: int) -> str:
        if isinstance(value, str):
            return value
        if field == "label" and isinstance(value, int):
            if not self._declared_labels:
                return str(value)
            if 0 <= value < len(self._declared_labels):
                return self._declared_labels[value]
        wanted = "text"
        if field == "label":
            names = self._declared_labels
            wanted = f"a label from 0 to {len(names) - 1}" if names else "a label"
        found = "nothing" if value is None else f"{value!r:.40}"
        raise InputError(
            f"{self.where(row)} has {found} in column "
            f"{self.columns[field]!r}, where {wanted} belongs: "
            f"mend the row, or set data.{field}_column."
        )

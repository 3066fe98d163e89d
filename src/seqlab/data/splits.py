"""A split's rows, parsed by the task's fields and under their names."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as with_default
from functools import cached_property, partial
from typing import Any

import numpy as np
from datasets import ClassLabel, Dataset

from seqlab.data.fields import STANDARD_FIELDS
from seqlab.data.schema import (
    Fields,
    Records,
    bad_cell,
    class_field,
    needed_in,
    parse_cell,
    split_learned,
)
from seqlab.errors import InputError

CHUNK = 1000  # rows in memory at a time
WHERE = "(where)"  # a column that a data set may have, with each row's file and line


@dataclass(frozen=True)
class Split:
    name: str
    rows: Dataset
    columns: Mapping[str, str]  # a field's name -> the data set's column
    label_names: Sequence[str] | None = None  # what the class numbers 0, 1, ... stand for
    whole: "Split | None" = None  # what this split is a part of
    fields: Fields = with_default(default_factory=lambda: STANDARD_FIELDS)

    def __post_init__(self) -> None:
        if len(self.rows) == 0:
            raise InputError(f"The {self.name} split has no rows: add some, or remove the split.")
        for field, column in self.columns.items():
            if column not in self.rows.column_names:
                raise InputError(
                    f"The {self.name} split has no column {column!r}, only "
                    f"{', '.join(self.rows.column_names)}: set data.{field}_column."
                )

    @property
    def fields_read(self) -> Fields:
        return {name: self.fields[name] for name in self.columns}

    def where(self, row: int) -> str:
        known = WHERE in self.rows.column_names
        return self.rows[row][WHERE] if known else f"Row {row + 1} of the {self.name} split"

    def chunks(self) -> Iterator[Records]:
        rows = self.rows.select_columns(list(set(self.columns.values())))
        for number, chunk in enumerate(rows.iter(CHUNK)):
            yield self.records(chunk, first_row=number * CHUNK)

    def records(self, chunk: Mapping[str, list[Any]], first_row: int) -> Records:
        return {name: self._parse(name, chunk[x], first_row) for name, x in self.columns.items()}

    @cached_property
    def digest(self) -> str:
        """Depends on the records alone, not on where or in what format they are stored."""
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(json.dumps(chunk, sort_keys=True).encode())
        return digest.hexdigest()

    def learn(self) -> tuple[list[str], dict[str, Any]]:
        """The `labels`, and what each other field remembers of this split, if anything."""
        found = {name: self._learn(name) for name in self.columns}
        return split_learned(self.fields_read, {x: found[x] for x in found if found[x] is not None})

    def labels(self) -> list[str]:
        """The classes that a model of this split predicts, if any."""
        name = class_field(self.fields_read)
        return self._learn(name) if name else []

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
        scored = {x: self.columns[x] for x in needed_in(self.fields_read, "validation")}
        validation = replace(self, name="validation", rows=held, columns=scored)
        return replace(self, rows=rest, whole=self), validation

    def _learn(self, name: str) -> Any:
        if declared := self._class_names(name):
            return list(declared)
        field = self.fields[name]
        # A rare class may have fallen to validation alone. Nothing else is learned from there.
        split = self.whole if self.whole and field.categorical else self
        one_column = replace(split, columns={name: self.columns[name]})
        return field.learn(value for chunk in one_column.chunks() for value in chunk[name])

    def _class_names(self, name: str) -> Sequence[str] | None:
        """The names that the config or the data set gives to a column's numbers."""
        if not self.fields[name].categorical:
            return None
        feature = self.rows.features[self.columns[name]]
        configured = self.label_names if name == class_field(self.fields) else None
        return configured or (feature.names if isinstance(feature, ClassLabel) else None)

    def _parse(self, name: str, cells: list[Any], first_row: int) -> list[Any]:
        field, column, setting = self.fields[name], self.columns[name], f"data.{name}_column"
        names, values = self._class_names(name), []
        for row, cell in enumerate(cells, first_row):
            if names and isinstance(cell, int):
                if not 0 <= cell < len(names):
                    reason = f"a label from 0 to {len(names) - 1} is needed"
                    raise bad_cell(self.where(row), cell, column, reason, setting)
                cell = names[cell]
            values.append(parse_cell(field, cell, column, partial(self.where, row), setting))
        return values

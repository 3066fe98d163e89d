"""A split's rows, parsed by the task's fields and under their names."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as with_default
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from datasets import ClassLabel, Dataset
from xxhash import xxh3_64_intdigest

from seqlab.data.class_names import class_namer
from seqlab.data.fields import STANDARD_FIELDS, Label, RowError, Target
from seqlab.data.groups import GROUP, strata_of_groups
from seqlab.data.labels import check_classes
from seqlab.data.lists import as_list
from seqlab.data.schema import (
    Fields,
    Records,
    bad_cell,
    class_field,
    needed_in,
    parse_cell,
    parse_rows,
    split_learned,
    with_role,
)
from seqlab.data.strata import proportional_order, rows_of_fold, strata_of
from seqlab.errors import InputError

CHUNK = 1000  # rows in memory at a time
WHERE = "(where)"  # a column that a data set may have, with each row's file and line


Arrays = dict[str, Any]  # what NumPy can save


class Scan(NamedTuple):
    """What one reading of a split finds out."""

    digest: str
    input_hashes: np.ndarray  # one for each row
    rows_with_several_targets: int


def hash_rows(columns: list[list[Any]]) -> np.ndarray:
    stripped = ([str(value).strip() for value in column] for column in columns)
    rows = ("\0".join(row).encode(errors="replace") for row in zip(*stripped, strict=True))
    return np.fromiter(map(xxh3_64_intdigest, rows), np.uint64)


def place_of(rows: Dataset, split: str, row: int) -> str:
    known = WHERE in rows.column_names
    return rows[row][WHERE] if known else f"Row {row + 1} of the {split} split"


@dataclass(frozen=True)
class Split:
    name: str
    rows: Dataset
    columns: Mapping[str, str]  # a field's name -> the data set's column
    label_names: Sequence[str] | None = None  # what the class numbers 0, 1, ... stand for
    whole: "Split | None" = None  # what this split is a part of
    fields: Fields = with_default(default_factory=lambda: STANDARD_FIELDS)
    check_labels: bool = True
    label_codes: Mapping[str, str] | None = None  # in place of the numbers 0, 1, ...
    label_separator: str | None = None
    stratify: bool = True
    cached: Callable[..., Arrays] | None = None  # `Cache.arrays` spares a warm start the reading
    beside: Mapping[str, str] = with_default(default_factory=dict)  # as `columns`; see `Field`

    def __post_init__(self) -> None:
        if len(self.rows) == 0:
            raise InputError(f"The {self.name} split has no rows: add some, or remove the split.")
        for field, column in {**self.columns, **self.beside}.items():
            if column not in self.rows.column_names:
                raise InputError(
                    f"The {self.name} split has no column {column!r}, only "
                    f"{', '.join(self.rows.column_names)}: set data.{field}_column."
                )

    @property
    def fields_read(self) -> Fields:
        return {name: self.fields[name] for name in self.columns}

    @property
    def is_scored(self) -> bool:
        """False for a test split without answers."""
        return with_role(self.fields, "reference").keys() <= self.columns.keys()

    def where(self, row: int) -> str:
        return place_of(self.rows, self.name, row)

    def chunks(self) -> Iterator[Records]:
        return (self.records(*chunk) for chunk in self._raw_chunks())

    def _raw_chunks(self) -> Iterator[tuple[Mapping[str, list[Any]], int]]:
        rows = self.rows.select_columns([*{*self.columns.values(), *self.beside.values()}])
        return ((chunk, number * CHUNK) for number, chunk in enumerate(rows.iter(CHUNK)))

    def records(self, chunk: Mapping[str, list[Any]], first_row: int) -> Records:
        cells = self._parsed(chunk, first_row) | {x: chunk[y] for x, y in self.beside.items()}
        return parse_rows(self.fields_read, cells, lambda number: self.where(first_row + number))

    def _parsed(self, chunk: Mapping[str, list[Any]], first_row: int) -> Records:
        return {name: self._parse(name, chunk[x], first_row) for name, x in self.columns.items()}

    def with_own_fields(self) -> "Split":
        """With what each field's `for_split` returns."""

        def rows() -> Iterator[dict[str, Any]]:
            for cells in (self._parsed(*chunk).values() for chunk in self._raw_chunks()):
                yield from (
                    dict(zip(self.columns, x, strict=True)) for x in zip(*cells, strict=True)
                )

        names = self.label_names or (), self.label_codes or {}
        try:
            own = {name: x.for_split(rows(), names) for name, x in self.fields_read.items()}
        except RowError as error:
            raise InputError(f"{self.where(error.number)} {error}.") from error
        return replace(self, fields={**self.fields, **own})

    def sample(self, size: int) -> Records:
        """Rows from all over the split, which may be sorted by class or by language."""
        step = max(len(self.rows) // size, 1)
        return self.records(self.rows[list(range(0, len(self.rows), step))[:size]], first_row=0)

    def draw(self, size: int, seed: int) -> list[dict[str, Any]]:
        """Up to `size` parsed rows. Under one seed, a longer list starts with a shorter one."""
        rows = (self.records(self.rows[[x]], x) for x in self._shuffled(seed)[:size].tolist())
        return [{name: values[0] for name, values in row.items()} for row in rows]

    @cached_property
    def scan(self) -> Scan:
        digest, hashes, several = self._read(Split.read_through).values()
        return Scan(str(digest), hashes, int(several))

    def _read(self, read: Callable[["Split"], Arrays]) -> Arrays:
        return self.cached(self, read) if self.cached else read(self)

    def read_through(self) -> Arrays:
        digest, hashes, several = hashlib.sha256(), [], 0
        inputs = with_role(self.fields_read, "input")
        targets = [name for name, field in self.fields_read.items() if isinstance(field, Target)]
        for chunk in self.chunks():
            digest.update(json.dumps(chunk, sort_keys=True).encode())
            hashes.append(hash_rows([chunk[name] for name in inputs]))
            several += sum(isinstance(value, list) for name in targets for value in chunk[name])
        return Scan(digest.hexdigest(), np.concatenate(hashes), several)._asdict()

    @property
    def digest(self) -> str:
        """Depends on the records alone, not on where or in what format they are stored."""
        return self.scan.digest

    def learn(self) -> tuple[list[str], dict[str, Any]]:
        """The `labels`, and what each other field remembers of this split, if anything."""
        found = {name: self._learn(name) for name in self.columns}
        return split_learned(self.fields_read, {x: found[x] for x in found if found[x] is not None})

    def labels(self) -> list[str]:
        """The classes that a model of this split predicts, if any."""
        name = class_field(self.fields_read)
        return self._learn(name) if name else []

    @cached_property
    def groups(self) -> np.ndarray | None:
        """Under data.group_column, each row's group, numbered in the order of their first rows."""
        if not with_role(self.fields_read, "group"):
            return None
        return self._of_column(GROUP)._read(Split._read_groups)["groups"]

    def _read_groups(self) -> Arrays:
        numbers, names = dict[str, int](), (x for chunk in self.chunks() for x in chunk[GROUP])
        return {"groups": np.array([numbers.setdefault(name, len(numbers)) for name in names])}

    def _units(self, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Each row's unit, the units shuffled, and their strata. A unit is a group or a row."""
        units = np.arange(len(self.rows)) if self.groups is None else self.groups
        strata = self._strata()
        if self.groups is not None and strata is not None:
            strata = strata_of_groups(self.groups, strata)
        return units, np.random.default_rng(seed).permutation(units.max() + 1), strata

    def hold_out(self, fraction: float, seed: int, least: int = 1) -> tuple["Split", "Split"]:
        """What remains of this split, and a seeded random part of it for validation."""
        units, order, strata = self._units(seed)
        if len(order) < 2 * least:
            kind = "texts" if self.groups is None else "groups"
            raise InputError(
                f"The {self.name} split has too few {kind} to spare {least} for validation and "
                f"keep {least}: it has {len(order)}. Add {kind}, or divide a long one into several."
            )
        order = order if strata is None else proportional_order(order, strata, spare_one=True)
        rows_so_far = np.bincount(units)[order].cumsum()
        wanted = 1 + int(abs(rows_so_far - round(fraction * len(units))).argmin())
        held = order[: min(max(wanted, least), len(order) - least)]
        return self._divide(np.flatnonzero(np.isin(units, held)))

    def fold(self, number: int, count: int, seed: int, least: int = 1) -> tuple["Split", "Split"]:
        """As `hold_out`, for one of `count` parts that together hold each row once."""
        units, order, strata = self._units(seed)
        if len(order) < count * least:
            raise InputError(
                f"The {self.name} split has {len(order)} {self._unit_name}, too few for {count} "
                "folds: lower data.num_folds."
            )
        if strata is None:
            held = np.array_split(order, count)[number]
        else:
            self._check_each_fold_has_each_class(units, count)
            held = rows_of_fold(order, strata, number, count)
        return self._divide(np.flatnonzero(np.isin(units, held)))

    @property
    def _unit_name(self) -> str:
        return "rows" if self.groups is None else "groups"

    def _check_each_fold_has_each_class(self, units: np.ndarray, count: int) -> None:
        """A fold's scores would say nothing of a class that it lacks."""
        name, strata = class_field(self.fields_read) or "", np.asarray(self._strata())
        sizes = np.bincount(np.unique([strata, units], axis=1)[0])[strata]
        if sizes.min() < count and not self.fields[name].listed:
            self.labels()  # which has a better error if the column holds no classes at all
            row = int(sizes.argmin())
            rare = self._parse(name, [self.rows[row][self.columns[name]]], row)[0]
            raise InputError(
                f"The class {rare!r} has {sizes.min()} {self._unit_name}, too few for {count} "
                "folds: lower data.num_folds, or merge rare classes. With data.stratify=false, "
                "some folds would be scored without it."
            )

    def subset(self, size: int, seed: int) -> "Split":
        """Under one seed, a larger subset holds all the rows of a smaller one."""
        if size > len(self.rows):
            raise InputError(
                f"data.train_rows={size} is more than the {len(self.rows)} rows that train has, "
                "apart from validation: lower it, or set it to null for all."
            )
        order, strata = self._shuffled(seed), self._strata()
        order = order if strata is None else proportional_order(order, strata, spare_one=False)
        return replace(self, rows=self._select(order[:size]), whole=self.whole or self)

    def _of_column(self, name: str) -> "Split":
        return replace(self, columns={name: self.columns[name]})

    def _strata(self) -> np.ndarray | None:
        if not (self.stratify and (name := class_field(self.fields_read))):
            return None
        return self._of_column(name)._read(Split._read_strata)["strata"]

    def _read_strata(self) -> Arrays:
        (name,) = self.columns
        return {"strata": strata_of(value for chunk in self.chunks() for value in chunk[name])}

    def _shuffled(self, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).permutation(len(self.rows))

    def _select(self, rows: np.ndarray) -> Dataset:
        return self.rows.select(np.sort(rows), keep_in_memory=True)

    def _divide(self, held: np.ndarray) -> tuple["Split", "Split"]:
        rest = np.setdiff1d(np.arange(len(self.rows)), held)
        scored = {x: self.columns[x] for x in needed_in(self.fields_read, "validation")}
        validation = replace(self, name="validation", rows=self._select(held), columns=scored)
        return replace(self, rows=self._select(rest), whole=self), replace(validation, whole=self)

    def _learn(self, name: str) -> Any:
        if declared := self._class_names(name):
            return list(declared)
        field = self.fields[name]
        # A rare class may have fallen to validation alone. Nothing else is learned from there.
        split = self.whole if self.whole and field.categorical else self
        one_column = split._of_column(name)
        learned = field.learn(value for chunk in one_column.chunks() for value in chunk[name])
        is_predicted = name == class_field(self.fields) and field.has_plain_cells
        if self.check_labels and is_predicted and isinstance(field, Label):
            remedies = field.for_scores, field.for_lists
            check_classes(learned, len(split.rows), self.columns[name], *remedies)
        return learned

    def _class_names(self, name: str) -> Sequence[str] | None:
        """The names that the config or the data set gives to a column's numbers."""
        if not self.fields[name].categorical:
            return None
        feature = self.rows.features[self.columns[name]]
        feature = getattr(feature, "feature", feature)  # of a list's items
        configured = self.label_names if name == class_field(self.fields) else None
        return configured or (feature.names if isinstance(feature, ClassLabel) else None)

    def _parse(self, name: str, cells: list[Any], first_row: int) -> list[Any]:
        field, column, setting = self.fields[name], self.columns[name], f"data.{name}_column"
        to_name, values = self._naming(name), []
        for row, cell in enumerate(cells, first_row):
            value = as_list(cell, self.label_separator or field.separator) if field.listed else cell
            try:
                is_list = field.listed and value is not None
                value = [*map(to_name, value)] if is_list else to_name(value)
            except ValueError as error:
                raise bad_cell(self.where(row), cell, column, str(error), setting) from error
            values.append(parse_cell(field, value, column, partial(self.where, row), setting))
        return values

    def _naming(self, name: str) -> Callable[[Any], Any]:
        codes = self.label_codes if name == class_field(self.fields) else None
        # A file's reader has named a single class already, but not the items of a list.
        return class_namer(self._class_names(name) or [], codes, self.fields[name].listed)

"""Labels that are written as flags: a list such as [1,0,0,1], or a column of 0 and 1 for each."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from datasets import ClassLabel, Dataset

from seqlab.data.labels import as_whole_number
from seqlab.data.lists import as_list
from seqlab.data.splits import CHUNK, place_of
from seqlab.errors import InputError
from seqlab.settings.paths import is_test

FLAGS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True}
NO_ANSWER = None, "", "-1", -1
Tables = dict[str, Dataset]  # by split


@dataclass
class FlagReader:
    """Rewrites flags as lists of label names, under the name `column`."""

    column: str
    sources: Sequence[str] | None  # a column for each label; or None, if `column` has lists
    names: list[str] | None  # of the labels, if the config gives them
    separator: str | None
    setting: bool | None  # data.label_flags

    def read(self, tables: Tables) -> tuple[Tables, list[str] | None]:
        """Also returns the label names. Data that holds no flags is returned as it is."""
        if self.sources:
            names = self.names or list(self.sources)
        elif width := self._width_of_flags(tables):
            names = self.names or [str(number) for number in range(width)]
        else:
            return tables, self.names
        return {split: self._named(split, rows, names) for split, rows in tables.items()}, names

    def _width_of_flags(self, tables: Tables) -> int | None:
        """None if the lists hold the labels' numbers or names."""
        widths, has_repeats = dict[int, None](), False
        for split, rows in tables.items():
            feature = rows.features.get(self.column)
            if isinstance(getattr(feature, "feature", None), ClassLabel):
                return None
            for cells in self._cells(rows) if self._has_answers(split, rows) else ():
                flags = [_flag(cell) for cell in cells]
                if None in flags and not (self.setting or has_repeats):
                    return None
                if None in flags and not self.setting and len(cells) not in widths:
                    return None
                widths[len(flags)] = None
                has_repeats |= len(set(flags)) < len(flags)
        width = next(iter(widths), 0)
        if has_repeats and self.setting is False:
            raise InputError(
                f"The column {self.column!r} has rows of flags such as [1,0,0,1], which "
                "data.label_flags=false would read as the labels 0 and 1. Remove that setting, and "
                "train again any model that was trained with it."
            )
        if has_repeats or self.setting is not None:
            return width if self.setting is not False else None
        if width and len(widths) == 1 and len(self.names or range(width)) == width:
            raise InputError(
                f"Each row of the column {self.column!r} has {width} of the values 0 and 1, which "
                "could be a flag for each label, or the numbers of the row's labels: set "
                "data.label_flags=true for flags, or false for numbers."
            )
        return None

    def _named(self, split: str, rows: Dataset, names: list[str]) -> Dataset:
        lists = []
        for row, cells in enumerate(self._cells(rows) if self._has_answers(split, rows) else ()):
            flags = [_flag(cell) for cell in cells]
            if None in flags or len(flags) != len(names):
                raise InputError(
                    f"{place_of(rows, split, row)} has {cells!r:.60} in {self.column!r}, and "
                    f"{len(names)} flags are needed, a 0 or 1 for each of {names!r:.100}: fix it."
                )
            lists.append(json.dumps([*compress(names, flags)]))
        rest = rows.select_columns([name for name in rows.column_names if name != self.column])
        return rest.add_column(self.column, lists) if lists else rest

    def _has_answers(self, split: str, rows: Dataset) -> bool:
        missing = [x for x in self.sources or [self.column] if x not in rows.column_names]
        if self.sources and missing and not (is_test(split) and missing == [*self.sources]):
            raise InputError(
                f"The {split} split has no column {missing[0]!r}, only "
                f"{', '.join(rows.column_names)}: fix the list of label columns."
            )
        cells = (cell for row in self._cells(rows) for cell in row)
        return not missing and (not is_test(split) or any(x not in NO_ANSWER for x in cells))

    def _cells(self, rows: Dataset) -> Iterator[list[Any]]:
        """Each row's would-be flags."""
        chunk: Mapping[str, list[Any]]
        for chunk in rows.select_columns([*(self.sources or [self.column])]).iter(CHUNK):
            if self.sources:
                yield from map(list, zip(*(chunk[name] for name in self.sources), strict=True))
            else:
                yield from map(self._items, chunk[self.column])

    def _items(self, cell: Any) -> list[Any]:
        if isinstance(cell, str) and re.fullmatch(r"[01]([,;| ]+[01])+", cell.strip()):
            return re.findall("[01]", cell)
        return as_list(cell, self.separator) or []


def _flag(cell: Any) -> bool | None:
    return FLAGS.get(as_whole_number(str(cell).strip().lower()))

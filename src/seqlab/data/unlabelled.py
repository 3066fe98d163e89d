"""Rows without a right answer: a whole test split is only predicted, and stray rows are dropped."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import ClassLabel, Dataset
from pyarrow import compute

from seqlab.data.schema import Fields, class_field, with_role
from seqlab.settings.paths import is_test

log = logging.getLogger(__name__)

NO_CLASS = -1  # the hub's mark for a row that has no label
MOST_STRAY = 0.1  # of the rows; SNLI has up to 2%


@dataclass
class ReferenceColumns:
    """The reference columns of one split."""

    split: str
    rows: Dataset
    fields: Fields
    columns: Mapping[str, str]
    known: Collection[str]  # the names or the codes that the config gives to the classes

    def columns_to_read(self, train: Dataset | None) -> Mapping[str, str]:
        """All columns, apart from the references if this is a test split without answers."""
        references = {name: self.columns[name] for name in with_role(self.fields, "reference")}
        may_lack = is_test(self.split) and references and len(self.rows)
        if not may_lack or any(self._has_values(x, train) for x in references.values()):
            return self.columns
        name, column = next(iter(references.items()))
        log.warning(
            "The %s split has no answers in a column %r, so it is predicted and not scored. If "
            "they are in another column, set data.%s_column.",
            *(self.split, column, name),
        )
        return {name: column for name, column in self.columns.items() if name not in references}

    def rows_to_keep(self) -> np.ndarray | None:
        """Those with a class, or None for all. Any -1 that stays is refused, with its place."""
        column = self.columns.get(class_field(self.fields) or "", "")
        if not self._is_numbered(column) or _is_text(values := _column(self.rows, column)):
            return None
        marked = _marked(values)
        # Unless the data itself names its classes, many such rows are a class: -1 against 1, say.
        most = 1 if isinstance(self.rows.features[column], ClassLabel) else MOST_STRAY
        if not 0 < marked.sum() < most * len(marked):
            return None
        message = "%d of the %d rows in %s have the label -1, which means none, and are left out."
        log.warning(message, marked.sum(), len(marked), self.split)
        return np.flatnonzero(~marked)

    def _is_numbered(self, column: str) -> bool:
        """Whether the column's classes have names, and -1 has none."""
        if column not in self.rows.column_names or str(NO_CLASS) in self.known:
            return False
        return bool(self.known) or isinstance(self.rows.features[column], ClassLabel)

    def _has_values(self, column: str, train: Dataset | None) -> bool:
        """-1 in every row counts only if it is a class, or if `train` has it too."""
        if column not in self.rows.column_names:
            return False
        values = _column(self.rows, column)
        values = compute.list_flatten(values) if pa.types.is_list(values.type) else values
        if not len(values := values.drop_null()):
            return False
        if _is_text(values) and not compute.max(compute.binary_length(values)).as_py():
            return False
        if not _marked(values).all() or str(NO_CLASS) in self.known:
            return True
        if self._is_numbered(column) or train is None or column not in train.column_names:
            return False
        return bool(_marked(_column(train, column)).any())


def _column(rows: Any, column: str) -> pa.ChunkedArray:
    return rows.select_columns(column).with_format("arrow")[:][column]


def _is_text(values: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(values.type) or pa.types.is_large_string(values.type))


def _marked(values: pa.ChunkedArray) -> np.ndarray:
    if _is_text(values):
        return np.asarray(compute.is_in(values, pa.array([str(NO_CLASS), str(float(NO_CLASS))])))
    if not (pa.types.is_signed_integer(values.type) or pa.types.is_floating(values.type)):
        return np.zeros(len(values), dtype=bool)
    return np.asarray(compute.equal(values, NO_CLASS).fill_null(False))

"""Rows without a right answer: a whole test split is only predicted, and stray rows are dropped."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import ClassLabel, Dataset
from pyarrow import compute

log = logging.getLogger(__name__)

NO_CLASS = -1  # the hub's mark for a row that has no label
MOST_STRAY = 0.1  # of the rows; SNLI has up to 2%


def has_answers(rows: Dataset, column: str, train: Dataset | None, may_be_negative: bool) -> bool:
    """Whether any row has a value in this column. -1 counts as one if `train` has it too."""
    if column not in rows.column_names:
        return False
    values = _column(rows, column)
    if pa.types.is_list(values.type):
        values = compute.list_flatten(values)
    if not len(values := values.drop_null()):
        return False
    if _is_text(values) and not compute.max(compute.binary_length(values)).as_py():
        return False
    if not _marked(values).all():
        return True
    in_train = train is not None and column in train.column_names
    return may_be_negative and in_train and bool(_marked(_column(train, column)).any())


def labelled_rows(rows: Dataset, column: str, split: str) -> np.ndarray | None:
    """For a column of numbered classes: the rows to keep, or None for all."""
    if column not in rows.column_names or _is_text(values := _column(rows, column)):
        return None
    marked = _marked(values)
    # Unless the data itself names its classes, many such rows are a class: -1 against 1, say.
    most = 1 if isinstance(rows.features[column], ClassLabel) else MOST_STRAY
    if not 0 < marked.mean() < most:
        return None  # any such row is then refused, with its place
    message = "%d of the %d rows in %s have the label -1, which stands for none, and are left out."
    log.warning(message, marked.sum(), len(marked), split)
    return np.flatnonzero(~marked)


def tell_unlabelled(split: str, columns: Mapping[str, str]) -> None:
    name, column = next(iter(columns.items()))
    log.warning(
        "The %s split has no answers in a column %r, so it is predicted and not scored. If they "
        "are in another column, set data.%s_column.",
        *(split, column, name),
    )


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

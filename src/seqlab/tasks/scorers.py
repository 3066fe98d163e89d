"""Scores computed again from stored predictions, for a report to resample and to rank the rows.

A module in tasks/ whose name ends in row_scores is found without being listed. It has:

    fits(record) -> bool                             whether its task wrote this record
    scorer(records, figure, signature) -> Scorer     or None, for a figure that it does not know
    faults(records) -> Faults
"""

from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

Record = dict[str, Any]  # a line of predictions.jsonl


class Scorer(NamedTuple):
    # From how often each row counts (samples, rows) to each sample's score (samples,).
    compute: Callable[[np.ndarray], np.ndarray]
    from_sacre: bool = False  # a figure whose published p-values come from sacreBLEU's test


class Faults(NamedTuple):
    measure: str  # what `values` are
    values: np.ndarray  # for each row
    perfect: float = 0.0  # the value that a right prediction has


def mean_of(values: Any) -> Scorer:
    per_row = np.asarray(values, dtype=float)
    return Scorer(lambda counts: counts @ per_row / counts.sum(axis=1))


def ratio_of(part: np.ndarray, whole: np.ndarray) -> Scorer:
    """The sum of `part` over the sum of `whole`, or 0 where that is 0."""
    return Scorer(lambda counts: counts @ part / (counts @ whole).clip(min=1e-9))


def family_of(record: Record) -> ModuleType | None:
    return next(_families_of(record), None)


def _families_of(record: Record) -> Iterator[ModuleType]:
    here = Path(__file__).parent
    paths = (x.relative_to(here).with_suffix("") for x in sorted(here.rglob("*row_scores.py")))
    modules = (import_module(".".join([__package__, *x.parts])) for x in paths)
    return (module for module in modules if module.fits(record))


def scorer_for(records: list[Record], figure: str, signature: str = "") -> Scorer | None:
    """A task of any kind may put a row's own value into its answer, under the figure's name."""
    if all(isinstance(record.get(figure), int | float) for record in records):
        return mean_of([record[figure] for record in records])
    found = (family.scorer(records, figure, signature) for family in _families_of(records[0]))
    return next(filter(None, found), None)

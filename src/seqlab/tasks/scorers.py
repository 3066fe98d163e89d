"""A score is a function of statistics that are summed over the rows.

The task sums them over a split and its ranks. The report sums them over each resample of the
stored predictions, and calls the same function. It finds each module in tasks/ whose name ends in
row_scores, which has:

    fits(record) -> bool                             whether its task wrote this record
    scorer(records, figure, signature) -> Scorer     or None, for a figure that it does not know
    faults(records) -> Faults
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from seqlab.training.ranks import from_all_ranks

Record = dict[str, Any]  # a line of predictions.jsonl
Sums = Mapping[Any, Any]  # statistics by name, of one row or of many. A missing one is 0.
LABEL_COUNTS = "hits", "predicted", "support"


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


def ratio(part: Any, whole: Any) -> Any:
    """`part / whole` for numbers or arrays, and 0 where `whole` is 0."""
    return np.where(whole == 0, 0.0, part / np.where(whole == 0, 1, whole))


def counts_by_label(sums: Sums, labels: list[str]) -> np.ndarray:
    """Hits, predictions and support, each (labels, ...), from keys such as ("hits", "sport")."""
    return np.array([[sums[name, x] for x in labels] for name in LABEL_COUNTS])


def figures_by_label(hits: Any, predicted: Any, support: Any, labels: list[str]) -> dict[str, Any]:
    """Under names such as recall/sport."""
    found = {"precision": ratio(hits, predicted), "recall": ratio(hits, support)}
    found |= {"f1": f1(hits, predicted, support), "support": support}
    return {f"{name}/{x}": found[name][i] for i, x in enumerate(labels) for name in found}


def f1(hits: Any, predicted: Any, support: Any) -> Any:
    return ratio(2 * hits, predicted + support)


class SplitSums:
    """The sums of the rows' statistics, however the rows fall into batches and ranks."""

    def __init__(self) -> None:
        self.own: Counter[Any] = Counter()

    def update(self, rows: Iterable[Sums]) -> None:
        for statistics in rows:
            self.own.update(statistics)

    def compute(self) -> Sums:
        """All ranks must call this. It resets the sums."""
        sums: defaultdict[Any, float] = defaultdict(float)
        for rank in from_all_ranks(self.own):
            for key, value in rank.items():
                sums[key] += value
        self.own = Counter()
        return sums


def scorer_of_sums(rows: Iterable[Sums], score: Callable[[Sums], Any]) -> Scorer | None:
    """`score` gets each sum as an array with a value for each sample, or returns None."""
    found, keys = list(rows), dict[Any, int]()
    cells = [
        (row, keys.setdefault(key, len(keys)), float(value))
        for row, statistics in enumerate(found)
        for key, value in statistics.items()
    ]
    places, columns, values = np.array(cells).reshape(-1, 3).T
    matrix = sparse.csr_array((values, (places, columns)), shape=(len(found), len(keys)))

    def compute(counts: np.ndarray) -> Any:
        sums = zip(keys, (counts @ matrix).T, strict=True)
        return score(defaultdict(lambda: np.zeros(len(counts)), sums))

    return None if compute(np.ones((1, len(found)))) is None else Scorer(compute)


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

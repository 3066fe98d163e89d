"""Choose rows so that each class has the same share of them as it has of the whole split.

A row's stratum is its class or, if it has several, the rarest of them.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from seqlab.data.labels import as_whole_number


def strata_of(values: Iterable[Any]) -> np.ndarray:
    """A number for each row. It follows the order in which classes occur, and not their names."""
    kinds: dict[Any, int] = {}
    cells = (tuple(dict.fromkeys(x)) if isinstance(x, list) else (x,) for x in values)
    rows = np.fromiter((kinds.setdefault(cell, len(kinds)) for cell in cells), np.int64)
    classes = [[as_whole_number(str(name)) for name in kind] for kind in kinds]
    sizes: Counter[str] = Counter()
    for names, count in zip(classes, np.bincount(rows).tolist(), strict=True):
        sizes.update(dict.fromkeys(names, count))
    numbers = {name: number for number, name in enumerate(sizes, start=1)}  # 0 is for no class
    size_of: Callable[[str], int] = sizes.__getitem__
    return np.array([numbers[min(x, key=size_of)] if x else 0 for x in classes])[rows]


def proportional_order(shuffled: np.ndarray, strata: np.ndarray, spare_one: bool) -> np.ndarray:
    """`shuffled` in an order whose every start is stratified, with one row of each class first.

    With `spare_one`, one row of each class comes last, so that a hold-out leaves it to train on.
    """
    grouped = np.argsort(strata[shuffled], kind="stable")
    sizes = np.bincount(strata)
    own = strata[shuffled[grouped]]
    rank = np.arange(len(grouped)) - (sizes.cumsum() - sizes)[own]  # within the class
    turns = np.where(rank == 0, 0, (rank + 0.5) / sizes[own])
    if spare_one:
        turns[rank == sizes[own] - 1] = 1
    return shuffled[grouped[np.lexsort([grouped, turns])]]


def rows_of_fold(shuffled: np.ndarray, strata: np.ndarray, number: int, count: int) -> np.ndarray:
    """The rows of each class go to the `count` folds in turn."""
    return shuffled[np.argsort(strata[shuffled], kind="stable")][number::count]

"""Score bootstrap samples of a split's rows, by any `SummedMetric`."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from seqlab.outputs.predictions import ROW_GROUP

RESAMPLES, SEED = 1000, 12345  # sacreBLEU's defaults, so that both draw the same rows
_AT_A_TIME = 4_000_000  # drawn rows


class Scorer:
    """A metric's figures for a split's records, when each of them counts some number of times."""

    def __init__(self, metric: Any, records: Iterable[Mapping[str, Any]]) -> None:
        self.metric, self.keys = metric, dict[Any, int]()
        columns, values, starts = list[int](), list[float](), [0]
        for statistics in map(metric.statistics, records):
            columns += [self.keys.setdefault(key, len(self.keys)) for key in statistics]
            values += map(float, statistics.values())
            starts.append(len(values))
        shape = len(starts) - 1, len(self.keys)
        self.matrix = sparse.csr_array((values, columns, starts), shape=shape)
        (self.whole,) = self(np.ones((1, shape[0])))  # the figures with each row counted once

    def __call__(self, counts: np.ndarray) -> list[dict[str, float]]:
        """`counts` is (samples, rows)."""
        samples = (dict(zip(self.keys, x.tolist(), strict=True)) for x in counts @ self.matrix)
        return [self.metric.figures(Counter(sums)) for sums in samples]

    def gives(self, figure: str, reported: Any) -> bool:
        """Whether the records give the value that a run has reported."""
        return math.isclose(self.whole[figure], reported, rel_tol=1e-3, abs_tol=1e-5)


def resampled(scorers: Sequence[Callable[[np.ndarray], Any]], groups: np.ndarray) -> list[Any]:
    """What each scorer gives on the same RESAMPLES bootstrap samples.

    `groups` has each row's group, numbered from 0. A group's rows are drawn together.
    """
    generator, step = np.random.default_rng(SEED), max(_AT_A_TIME // len(groups), 1)
    size, parts = int(groups.max()) + 1, []
    for first in range(0, RESAMPLES, step):
        drawn = generator.choice(size, size=(min(step, RESAMPLES - first), size))
        counts = np.array([np.bincount(x, minlength=size)[groups] for x in drawn], dtype=float)
        parts.append([score(counts) for score in scorers])
    return [np.concatenate(own) for own in zip(*parts, strict=True)]


def groups_of(records: Iterable[dict[str, Any]]) -> np.ndarray:
    """Each record's group, numbered from 0. Without data.group_column, each is a group alone."""
    groups = [record.get(ROW_GROUP, place) for place, record in enumerate(records)]
    return np.unique(groups, return_inverse=True)[1]

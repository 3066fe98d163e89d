"""Score bootstrap samples of a split's rows, by any `SummedMetric`."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from seqlab.outputs.files import read_jsonl
from seqlab.tasks.metrics import SummedMetric
from seqlab.training.metrics import named_figures
from seqlab.training.predictions import groups_of

RESAMPLES, SEED = 1000, 12345  # sacreBLEU's defaults, so that both draw the same rows
_AT_A_TIME = 4_000_000  # drawn rows


class Scorer:
    """A metric's figures for a split's records, when each of them counts some number of times."""

    def __init__(self, metric: SummedMetric, records: Iterable[Mapping[str, Any]]) -> None:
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


def samples_of_users_metrics(
    task: Any, predictions: Path, scores: Mapping[str, float]
) -> Iterator[tuple[str, list[float]]]:
    """For a run to store, since a report imports none of the user's code. `scores` are by figure.

    Figures for single labels, such as f1/sport, are left out: there may be thousands.
    """
    for name, metric in [*task.metric_collection.items(), *((None, x) for x in task.own_metrics)]:
        if not isinstance(metric, SummedMetric) or type(metric).__module__.startswith("seqlab."):
            continue
        try:
            scorer = Scorer(metric, read_jsonl(predictions))
        except (KeyError, TypeError):  # the task gave it other values than it has written down
            continue
        (samples,) = resampled([scorer], groups_of(read_jsonl(predictions)))
        reported = named_figures(name, scorer.whole) if name else scorer.whole
        for figure, own in zip(reported, scorer.whole, strict=False):
            if "/" not in figure and figure in scores and scorer.gives(own, scores[figure]):
                yield figure, [float(sample.get(own, math.nan)) for sample in samples]

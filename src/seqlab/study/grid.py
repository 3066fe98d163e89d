"""The final scores of each method in each condition, and the tests of their differences.

Every test here is of a weighted sum over conditions: one condition, their average, or a trend.
Seed n has the same trials in each condition, so its luck is shared between them. A sum is therefore
taken for each seed, and the seeds' sums are the independent values. All runs are scored on the same
bootstrap draws, so conditions that share their test rows share that luck too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from seqlab.contracts import Direction
from seqlab.errors import InputError
from seqlab.reports.comparison import ScoredRows, compare
from seqlab.reports.runs import Run
from seqlab.reports.significance import Difference, difference_of_means, holm
from seqlab.reports.stored_metrics import scale_of
from seqlab.reports.summary import Group
from seqlab.study.plan import AVERAGE, Condition
from seqlab.study.verdicts import verdict

Pair = tuple[str, str]  # a method, and the one that it is set against
Weights = Mapping[str, float]  # by the name of a condition
MOST_RATIO = 10  # between the means of figures with no known scale, if they are to be averaged


@dataclass
class Column:
    condition: Condition
    direction: Direction
    scores: dict[str, np.ndarray]  # by method, one for each seed
    # By method, its mean score on each bootstrap sample, if its predictions give the figure.
    resampled: dict[str, np.ndarray] = field(default_factory=dict)
    rows: int = 0  # or groups of rows, that a sample draws
    tests: list[str] = field(default_factory=list)  # their descriptions

    @property
    def scale(self) -> str | None:
        return scale_of(self.condition.test_metric, np.concatenate([*self.scores.values()]))


class Finding(NamedTuple):
    difference: Difference  # with its p-value after Holm's correction
    verdict: str


class Grid:
    def __init__(
        self, columns: Sequence[Column], pairs: Sequence[Pair], margin: float | None, average: bool
    ) -> None:
        self.columns = {column.condition.name: column for column in columns}
        self.methods, self.pairs, self.margin = list(columns[0].scores), list(pairs), margin
        # By the name of a column of the table, how it weighs the conditions.
        self.weights: dict[str, Weights] = {name: {name: 1.0} for name in self.columns}
        self.findings = self._corrected(self.weights)
        if average and len(columns) > 1:
            self.weights[AVERAGE] = dict.fromkeys(self.columns, 1 / len(columns))
            self.findings |= self._corrected({AVERAGE: self.weights[AVERAGE]})

    def _corrected(self, family: Mapping[str, Weights]) -> dict[tuple[Pair, str], Finding]:
        """All pairs in all these columns are one family of tests."""
        keys = [(pair, name) for pair in self.pairs for name in family]
        found = corrected([self.difference(pair, family[name]) for pair, name in keys])
        return {
            (pair, name): Finding(own, verdict(own, self.column_of(name).direction, self.margin))
            for (pair, name), own in zip(keys, found, strict=True)
        }

    def column_of(self, name: str) -> Column:
        """For the average, any of its conditions: they have one direction and one scale."""
        return self.columns.get(name) or next(iter(self.columns.values()))

    def by_seed(self, method: str, weights: Weights) -> np.ndarray:
        return np.sum([self.columns[x].scores[method] * weights[x] for x in weights], axis=0)

    def difference(
        self, pair: Pair, weights: Weights, of_other: Weights | None = None
    ) -> Difference:
        """The pair's first method less its second. `of_other` gives that one weights of its own."""
        method, against = pair
        sides = (method, weights, 1), (against, of_other or weights, -1)
        diffs, rows = 0, []
        for name, own, sign in sides:
            for column in (self.columns[condition] for condition in own):
                if {method, against} <= column.resampled.keys():
                    diffs += sign * own[column.condition.name] * column.resampled[name]
                    rows.append(column.rows)
        new, old = (self.by_seed(name, own).tolist() for name, own, _ in sides)
        return difference_of_means(old, new, np.asarray(diffs) if rows else None, min(rows or [0]))


def corrected(family: Sequence[Difference]) -> list[Difference]:
    """With Holm's correction. A difference that has no p-value is no test."""
    p_values = iter(holm([found.p for found in family if found.p is not None]))
    return [found if found.p is None else found._replace(p=next(p_values)) for found in family]


def column_of_runs(
    condition: Condition, direction: Direction, finals: Mapping[str, list[Run]]
) -> Column:
    """`finals` has each method's runs, in the order of their seeds."""
    metric, groups = condition.test_metric, [Group({"method": x}, finals[x]) for x in finals]
    rows = ScoredRows(groups, metric.partition("/")[0], [metric])
    tests = compare(groups, groups[:1], [metric], rows).methods.values()  # refuses other test rows
    scores = {name: np.array([run.metrics[metric] for run in finals[name]]) for name in finals}
    column = Column(condition, direction, scores, tests=list(dict.fromkeys(tests)))
    digests = set(rows.rows.values())
    if len(digests) == 1:  # or each seed has test rows of its own
        column.rows = int(rows.groups[digests.pop()].max()) + 1
        for name, runs in finals.items():
            if all((run.folder, metric) in rows.samples for run in runs):
                samples = [rows.samples[run.folder, metric] for run in runs]
                column.resampled[name] = np.mean(samples, axis=0)
    return column


def check_can_be_averaged(
    conditions: Sequence[Condition],
    directions: Sequence[Direction],
    scores: Sequence[Sequence[float]] = (),
) -> None:
    """By the figures' names and directions and, once there are some, by each one's `scores`."""
    first = conditions[0]
    for number, other in enumerate(conditions):
        names = first.test_metric, other.test_metric
        values = (scores[0], scores[number]) if scores else ((), ())
        scales = {scale_of(name, own) for name, own in zip(names, values, strict=True)}
        if directions[number] != directions[0]:
            cause = "one is better when it is higher, and the other when it is lower"
        elif None not in scales:
            cause = "one runs up to 1, and the other up to 100" if len(scales) > 1 else ""
        elif names[0] != names[1] and directions[0] == "min":
            cause = "they are different kinds of loss or error"
        elif scores and other.across != first.across and other.size == first.size:
            cause = _difference_in_size(*values, has_one_name=names[0] == names[1])
        else:
            cause = ""
        if cause:
            raise InputError(
                f"The {names[0]} of {first.name} and the {names[1]} of {other.name} cannot be "
                f"averaged, since {cause}. Choose other metrics, or add average: false."
            )


def _difference_in_size(one: Sequence[float], other: Sequence[float], has_one_name: bool) -> str:
    small, large = sorted(float(np.mean(np.abs(scores))) for scores in (one, other))
    if (large > MOST_RATIO * small and large > 1) or (small <= 1 < large and not has_one_name):
        return f"their scores are about {small:.3g} and {large:.3g}"
    return ""

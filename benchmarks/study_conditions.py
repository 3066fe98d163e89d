"""How often a study of four conditions gives a false alarm, and its power beside that of one.

Both methods are equally good, or the second has the same gain in each condition. The study's own
`Grid` gives the verdicts. The scores come from one of three sources:

- Simulated searches and test rows as in benchmarks.study, where a seed's luck is Gaussian.
- The same, with luck drawn from the scores of 100 runs of BERT (McCoy et al., 2020).
- Those scores themselves, for four of the file's test sets. They have no rows to resample.
"""

import argparse
import csv
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import print_table
from benchmarks.study import PLANTED, ROWS, SEED_SPREAD, TUNE, Case, final_runs
from seqlab.reports.bootstrap import resampled
from seqlab.study.grid import Column, Grid
from seqlab.study.plan import AVERAGE, parse_plan

METHODS = "old", "new"
PLAN = parse_plan(
    {"output": "unused", "methods": {name: [] for name in METHODS}, "tune": TUNE, "metric": "acc"}
    | {"across": {name: [] for name in "abcd"}},
    "the plan",
)
(COUNTS,) = resampled([lambda counts: counts], np.arange(ROWS))  # of each row in each resample
Source = Callable[[np.random.Generator, bool], list[Column]]


def real_scores(path: Path) -> np.ndarray:
    """(runs, test sets), for the sets on which the runs differ."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row[1:] for row in csv.reader(file) if row and row[0].startswith("Run ")]
    scores = np.array(rows, dtype=float)
    return scores[:, np.ptp(scores, axis=0) > 0]


def simulated(real: np.ndarray | None, rng: np.random.Generator, has_gain: bool) -> list[Column]:
    columns = []
    for condition in PLAN.conditions:
        luck = None
        if real is not None:
            own = real[:, rng.integers(real.shape[1])]
            luck = SEED_SPREAD * (own - own.mean()) / own.std()
        ease, column = rng.normal(2, 2, (2, ROWS)), Column(condition, "max", {}, rows=ROWS)
        for method, gain in zip(METHODS, (0, PLANTED / 2 * has_gain), strict=True):
            right = final_runs(PLAN, rng, ease, Case(), gain, luck)
            column.scores[method] = right.mean(axis=1)
            column.resampled[method] = COUNTS @ right.mean(axis=0) / ROWS
        columns.append(column)
    return columns


def drawn(real: np.ndarray, rng: np.random.Generator, has_gain: bool) -> list[Column]:
    """A run's luck is shared by its test sets. The gain is one standard deviation of each set."""
    old, new = real[rng.choice(len(real), (2, PLAN.seeds), replace=False)]
    new = new + has_gain * real.std(axis=0)
    sets = rng.choice(real.shape[1], len(PLAN.conditions), replace=False)
    return [
        Column(condition, "max", {"old": old[:, chosen], "new": new[:, chosen]})
        for condition, chosen in zip(PLAN.conditions, sets, strict=True)
    ]


def verdicts(columns: list[Column]) -> list[set[str]]:
    """On the average, in all cells, and in a study that has the first condition alone."""
    (pair,), first = PLAN.pairs, columns[0].condition.name
    found, alone = (Grid(own, [pair], None, True).findings for own in (columns, columns[:1]))
    cells = {found[pair, column.condition.name].verdict for column in columns}
    return [{found[pair, AVERAGE].verdict}, cells, {alone[pair, first].verdict}]


def shares(source: Source, count: int, has_gain: bool) -> list[str]:
    rng, wanted = np.random.default_rng(0), {"better"} if has_gain else {"better", "worse"}
    studies = [verdicts(source(rng, has_gain)) for _ in range(count)]
    hits = [[bool(words & wanted) for words in study] for study in studies]
    return [f"{share:.1%}" for share in np.mean(hits, axis=0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help="accuracies_by_run.csv of McCoy et al.")
    parser.add_argument("--studies", type=int, default=1000)
    args = parser.parse_args()
    real = real_scores(args.scores)
    sources: dict[str, Source] = {
        "Simulated, with Gaussian luck": partial(simulated, None),
        "Simulated, with BERT's luck": partial(simulated, real),
        "BERT's own scores": partial(drawn, real),
    }
    places = "average", "any cell", "one condition"
    columns = [f"{what}: {place}" for what in ("False alarms", "Power") for place in places]
    table = [
        [name, *shares(source, args.studies, False), *shares(source, args.studies, True)]
        for name, source in sources.items()
    ]
    print_table(["Scores", *columns], table)


if __name__ == "__main__":
    main()

"""How often a study calls one of two equally good methods better or worse, and its power.

The plan's own code draws the trials and picks the winners, and the report's own test gives the
verdict. Only training is simulated. Each method has its best rate and dropout at a random place,
and loses accuracy with the square of the distance from there. A run also has the luck of its seed,
and is scored on simulated rows as in benchmarks.significance.
"""

import argparse
import math
from typing import NamedTuple

import numpy as np

from benchmarks.measure import print_table
from seqlab.reports.bootstrap import resampled
from seqlab.reports.significance import difference_of_means
from seqlab.study.plan import Plan, Setup, parse_plan
from seqlab.study.verdicts import verdict

TUNE = {"lr": {"log": [1e-4, 1e-1]}, "dropout": {"linear": [0, 0.5]}}
ROWS, SEED_SPREAD, PLANTED = 1000, 0.05, 0.3


class Case(NamedTuple):
    trials: int = 8
    seeds: int = 5
    searches: int | None = None
    steepness: float = 4  # the loss at a distance of one whole range
    own_rows: float = 1  # how far the methods differ in the rows that suit them
    tests_rows: bool = True  # false for a plain module, whose test is over the seeds alone


CASES = [Case(), Case(steepness=1), Case(trials=20), Case(seeds=3), Case(seeds=10)]
CASES += [Case(searches=1), Case(tests_rows=False, own_rows=0), Case(tests_rows=False)]


def final_runs(
    plan: Plan,
    rng: np.random.Generator,
    ease: np.ndarray,
    case: Case,
    gain: float,
    luck: np.ndarray | None = None,
) -> np.ndarray:
    """Whether each final run of one method gets each test row right. `ease` is (2, rows).

    A seed's luck is one of the values of `luck`, or else Gaussian.
    """
    best = rng.uniform(0.15, 0.85, 2)
    validation, test = ease + rng.normal(0, case.own_rows, ease.shape)

    def run(setup: Setup, rows: np.ndarray) -> np.ndarray:
        place = (math.log10(setup.values["lr"]) + 4) / 3, setup.values["dropout"] / 0.5
        skill = gain - case.steepness * ((place - best) ** 2).sum()
        skill += rng.normal(0, SEED_SPREAD) if luck is None else rng.choice(luck)
        return rows + skill + rng.logistic(0, 0.3, len(rows)) > 0

    scores = [[run(x, validation).mean() for x in search] for search in plan.trials_of("old")]
    return np.array([run(x, test) for x in plan.finals_of("old", scores, "max")])


def study(case: Case, rng: np.random.Generator, gain: float) -> tuple[float, str]:
    """The difference, and its verdict."""
    fixed = {"output": "unused", "methods": {"old": [], "new": []}, "tune": TUNE, "metric": "acc"}
    counts = {"trials": case.trials, "seeds": case.seeds, "searches": case.searches}
    plan, ease = parse_plan(fixed | counts, "the plan"), rng.normal(2, 2, (2, ROWS))
    old, new = (final_runs(plan, rng, ease, case, x) for x in (0, gain))
    diffs = None
    if case.tests_rows:
        by_row = new.mean(axis=0) - old.mean(axis=0)
        (diffs,) = resampled([lambda counts: counts @ by_row / ROWS], np.arange(ROWS))
    found = difference_of_means(old.mean(axis=1), new.mean(axis=1), diffs, ROWS)
    return found.diff, verdict(found, "max", None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    count, rng, table = parser.parse_args().studies, np.random.default_rng(0), []
    for case in CASES:
        equal, planted = ([study(case, rng, x) for _ in range(count)] for x in (0, PLANTED))
        alarms = np.mean([word != "undecided" for _, word in equal])
        power = np.mean([word == "better" for _, word in planted])
        points = 100 * np.mean([diff for diff, _ in planted])
        table.append([*case, f"{alarms:.1%}", f"{power:.1%}", f"{points:.1f}"])
    print_table([*Case._fields, "False alarms", "Power", "Planted points"], table)


if __name__ == "__main__":
    main()

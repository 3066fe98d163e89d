"""How often the report's test gives a false alarm, and how often it finds a planted difference.

A simulated run gets a row right if the sum of four things is positive: how easy the row is, how
well the system suits that row, how good the run's seed was, and noise. Each pair of systems has
new rows. The peer is the usual paired bootstrap, which resamples the rows and ignores the seeds.
"""

import argparse

import numpy as np

from benchmarks.measure import print_table
from seqlab.reports.bootstrap import resampled
from seqlab.reports.significance import LEVEL, difference_of_means

CASES = [(1, 0.0), (2, 0.2), (3, 0.0), (3, 0.2), (3, 0.6), (5, 0.2)]  # seeds, and their spread
PLANTED = 0.4


def trial(
    rng: np.random.Generator, rows: int, seeds: int, spread: float, gain: float
) -> list[float]:
    """The variance over seeds, the difference, and whether each test finds it."""
    ease = rng.normal(2, 2, rows)

    def system(gain: float) -> np.ndarray:
        shared = ease + gain + rng.normal(0, 1, rows)
        own = rng.normal(0, spread, (seeds, 1)) + rng.logistic(0, 0.3, (seeds, rows))
        return shared + own > 0

    old, new = system(0), system(gain)
    by_row = new.mean(axis=0) - old.mean(axis=0)
    (diffs,) = resampled([lambda counts: counts @ by_row / rows], np.arange(rows))
    ours = difference_of_means(old.mean(axis=1), new.mean(axis=1), diffs, rows)
    low, high = np.quantile(diffs, [LEVEL / 2, 1 - LEVEL / 2])
    variance = old.mean(axis=1).var(ddof=1) if seeds > 1 else 0
    return [variance, ours.diff, ours.p is not None and ours.p < LEVEL, not low <= 0 <= high]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=1000)
    args, rng, table = parser.parse_args(), np.random.default_rng(0), []
    for seeds, spread in CASES:
        equal, planted = (
            np.mean([trial(rng, args.rows, seeds, spread, gain) for _ in range(args.pairs)], axis=0)
            for gain in (0, PLANTED)
        )
        shares = (f"{x:.1%}" for x in (equal[2], equal[3], planted[2]))
        table.append([seeds, f"{100 * equal[0] ** 0.5:.1f}", *shares, f"{100 * planted[1]:.1f}"])
    columns = ["Seeds", "Deviation over seeds, in points", "False alarms", "The peer's", "Power"]
    print_table([*columns, "Planted points"], table)


if __name__ == "__main__":
    main()

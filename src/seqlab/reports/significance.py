"""Whether two systems differ by more than another test set and other seeds would explain."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

LEVEL, POWER = 0.05, 0.8


class Spread(NamedTuple):
    variance: float  # of the difference
    freedom: float  # its degrees of freedom


class Difference(NamedTuple):
    """The interval and the p-value are None if nothing is known of the spread."""

    diff: float
    low: float | None = None
    high: float | None = None
    p: float | None = None
    over_seeds: Sequence[Spread] = ()
    over_rows: Sequence[Spread] = ()

    @property
    def is_significant(self) -> bool:
        if self.p is None or self.low is None or self.high is None:
            return False
        return self.p < LEVEL and not self.low <= 0 <= self.high


def difference_of_means(
    baseline: Sequence[float],
    system: Sequence[float],
    resampled_diffs: np.ndarray | None = None,
    rows: int = 0,
) -> Difference:
    """From each seed's score, and from the difference of the means on each resample.

    `rows` is the number of rows, or of groups of rows, that a resample draws.
    The variance from the rows and that from the seeds are added. Both hold the noise of single
    predictions, so the test errs on the safe side.
    """
    diff, over_seeds = float(np.mean(system) - np.mean(baseline)), _over_seeds(baseline, system)
    if resampled_diffs is None or rows < 2:
        return _t_test(diff, over_seeds)._replace(over_seeds=over_seeds)
    over_rows = [Spread(float(np.nanvar(resampled_diffs, ddof=1)), rows - 1)]
    found = _t_test(diff, over_seeds + over_rows)
    if found.p is None:  # each row differs by the same amount, so a sign test is all there is
        return Difference(diff, diff, diff, 2.0 ** (1 - rows))
    return found._replace(over_seeds=over_seeds, over_rows=over_rows)


def detectable_gain(found: Difference, level: float, seeds_factor: float = 1) -> float:
    """The true gain that the test finds with probability POWER, with that many times the seeds."""
    scaled = [(x / seeds_factor, freedom * seeds_factor) for x, freedom in found.over_seeds]
    spreads = [Spread(*x) for x in (*scaled, *found.over_rows) if x[0] > 0]
    return _critical(spreads, level / 2) + _critical(spreads, 1 - POWER) if spreads else 0.0


def difference_over_folds(diffs: Sequence[float]) -> Difference:
    """Nadeau and Bengio's (2003) corrected t-test: the folds share most of their training rows."""
    count = len(diffs)
    variance = float(np.var(diffs, ddof=1)) * (1 / count + 1 / (count - 1))
    return _t_test(float(np.mean(diffs)), [Spread(variance, count - 1)])


def koehn_p_value(diff: float, resampled_diffs: np.ndarray) -> float:
    """As sacreBLEU's --paired-bs computes it (Koehn, 2004), which is close to one-sided."""
    sizes = abs(resampled_diffs)
    beyond = int((sizes - sizes.mean() > abs(diff)).sum())
    return (beyond + 1) / (len(sizes) + 1) if diff else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) correction: any false alarm among them all is then as rare as one alone was."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return [float(x) for x in np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)]]


def _over_seeds(*groups: Sequence[float]) -> list[Spread]:
    """As in Welch's test. A group with one seed is taken to vary as the other does."""
    several = [group for group in groups if len(group) > 1]
    variances = [float(np.var(group, ddof=1)) for group in several]
    if len(several) == 1:
        return [Spread(variances[0] * sum(1 / len(x) for x in groups), len(several[0]) - 1)]
    shares = [(x / len(group), len(group) - 1) for x, group in zip(variances, several, strict=True)]
    if not (total := sum(share for share, _ in shares)):
        return []
    return [Spread(total, 1 / sum((share / total) ** 2 / freedom for share, freedom in shares))]


def _t_test(diff: float, spreads: Sequence[Spread]) -> Difference:
    """Cochran and Cox's: the critical value is the mean of the spreads' own, weighted by variance.

    Pooled degrees of freedom would give too many false alarms with two or three seeds.
    """
    variance = sum(x.variance for x in spreads)
    if not math.sqrt(variance) > 1e-9 * abs(diff):  # none, apart from rounding
        return Difference(0.0, 0.0, 0.0, 1.0) if spreads and not diff else Difference(diff)

    def margin(level: float) -> float:
        return _critical(spreads, level / 2)

    p = least = 1e-30
    if margin(least) > abs(diff):
        p = 10 ** optimize.brentq(lambda x: margin(10**x) - abs(diff), -30, 0) if diff else 1.0
    return Difference(diff, diff - margin(LEVEL), diff + margin(LEVEL), p)


def _critical(spreads: Sequence[Spread], tail: float) -> float:
    """The difference that chance exceeds with the probability `tail`."""
    variances, freedoms = np.array(spreads).T
    return float(variances @ stats.t.isf(tail, freedoms)) / math.sqrt(variances.sum())

"""Whether two systems differ by more than another test set and other seeds would explain."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

LEVEL = 0.05
RESAMPLES, SEED = 1000, 12345  # sacreBLEU's defaults, so that both draw the same rows
_AT_A_TIME = 4_000_000  # drawn rows


class Difference(NamedTuple):
    """The interval and the p-value are None if nothing is known of the spread."""

    diff: float
    low: float | None = None
    high: float | None = None
    p: float | None = None


class _Spread(NamedTuple):
    variance: float  # of the difference
    freedom: float  # its degrees of freedom


def resampled(scorers: Sequence[Callable[[np.ndarray], np.ndarray]], rows: int) -> np.ndarray:
    """Each system's scores on the same bootstrap samples of the rows: (systems, RESAMPLES)."""
    generator, step, parts = np.random.default_rng(SEED), max(_AT_A_TIME // rows, 1), []
    for first in range(0, RESAMPLES, step):
        drawn = generator.choice(rows, size=(min(step, RESAMPLES - first), rows))
        counts = np.array([np.bincount(sample, minlength=rows) for sample in drawn], dtype=float)
        parts.append([compute(counts) for compute in scorers])
    return np.concatenate(parts, axis=1)


def difference_of_means(
    baseline: Sequence[float],
    system: Sequence[float],
    resampled_diffs: np.ndarray | None = None,
    rows: int = 0,
) -> Difference:
    """From each seed's score, and from the difference of the means on each resample of `rows` rows.

    The variance from the rows and that from the seeds are added. Both hold the noise of single
    predictions, so the test errs on the safe side.
    """
    diff, spreads = float(np.mean(system) - np.mean(baseline)), _over_seeds(baseline, system)
    if resampled_diffs is None or rows < 2:
        return _t_test(diff, spreads)
    spreads.append(_Spread(float(np.nanvar(resampled_diffs, ddof=1)), rows - 1))
    found = _t_test(diff, spreads)
    if found.p is None:  # each row differs by the same amount, so a sign test is all there is
        return Difference(diff, diff, diff, 2.0 ** (1 - rows))
    return found


def difference_over_folds(diffs: Sequence[float]) -> Difference:
    """Nadeau and Bengio's (2003) corrected t-test: the folds share most of their training rows."""
    count = len(diffs)
    variance = float(np.var(diffs, ddof=1)) * (1 / count + 1 / (count - 1))
    return _t_test(float(np.mean(diffs)), [_Spread(variance, count - 1)])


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


def _over_seeds(*groups: Sequence[float]) -> list[_Spread]:
    """As in Welch's test. A group with one seed is taken to vary as the other does."""
    several = [group for group in groups if len(group) > 1]
    variances = [float(np.var(group, ddof=1)) for group in several]
    if len(several) == 1:
        return [_Spread(variances[0] * sum(1 / len(x) for x in groups), len(several[0]) - 1)]
    shares = [(x / len(group), len(group) - 1) for x, group in zip(variances, several, strict=True)]
    if not (total := sum(share for share, _ in shares)):
        return []
    return [_Spread(total, 1 / sum((share / total) ** 2 / freedom for share, freedom in shares))]


def _t_test(diff: float, spreads: Sequence[_Spread]) -> Difference:
    """Cochran and Cox's: the critical value is the mean of the spreads' own, weighted by variance.

    Pooled degrees of freedom would give too many false alarms with two or three seeds.
    """
    variance = sum(x.variance for x in spreads)
    if not math.sqrt(variance) > 1e-9 * abs(diff):  # none, apart from rounding
        return Difference(0.0, 0.0, 0.0, 1.0) if spreads and not diff else Difference(diff)
    weights, freedoms = np.array(spreads).T

    def margin(level: float) -> float:
        return float(weights @ stats.t.isf(level / 2, freedoms)) / math.sqrt(variance)

    p = least = 1e-30
    if margin(least) > abs(diff):
        p = 10 ** optimize.brentq(lambda x: margin(10**x) - abs(diff), -30, 0) if diff else 1.0
    return Difference(diff, diff - margin(LEVEL), diff + margin(LEVEL), p)

"""A study along a size: whether a gain grows with it, and how much more the other method needs."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from seqlab.outputs.pictures import add_legend
from seqlab.reports.significance import LEVEL
from seqlab.study.grid import Column, Grid, Pair, Weights, corrected
from seqlab.study.plan import AVERAGE

POINTS = 201  # between the smallest size and the largest, at which the other method is tested


class Curve:
    """The scores along the sizes, for one entry of `across` or for the average of all."""

    def __init__(self, grid: Grid, name: str, columns: list[Column]) -> None:
        self.grid, self.name, self.column = grid, name, columns[0]
        sizes = sorted({column.condition.size or 0 for column in columns})
        alike = [[x.condition.name for x in columns if x.condition.size == size] for size in sizes]
        self.sizes, self.at = sizes, [dict.fromkeys(names, 1 / len(names)) for names in alike]
        self.is_logarithmic = sizes[0] > 0
        self.places = np.log2(sizes) if self.is_logarithmic else np.array(sizes, dtype=float)
        self.sign = 1 if self.column.direction == "max" else -1

    def weights(self, factors: np.ndarray) -> Weights:
        """From a factor for each size."""
        pairs = zip(factors, self.at, strict=True)
        return {name: factor * own[name] for factor, own in pairs for name in own if factor}

    def means(self, method: str) -> np.ndarray:
        return np.array([self.grid.by_seed(method, own).mean() for own in self.at])

    def slope(self) -> Weights:
        """The weights that give the least-squares slope of a gain, which is positive if better."""
        centred = self.places - self.places.mean()
        return self.weights(self.sign * centred / (centred @ centred))

    def interpolated(self, place: float) -> Weights:
        corners = np.eye(len(self.places))
        return self.weights(np.array([np.interp(place, self.places, one) for one in corners]))

    def improves_steadily(self, method: str) -> bool:
        return self.is_logarithmic and all(
            a < b for a, b in pairwise(self.sign * self.means(method))
        )

    def ratio(self, pair: Pair, index: int) -> tuple[float, float, float]:
        """How many times the `index`th size the pair's second needs to score as its first does.

        With the 95% interval: the sizes at which the test finds no difference. A value beyond the
        sizes that were run is not known, and is 0 or infinite.
        """
        own, score = self.at[index], self.sign * self.means(pair[0])[index]
        others = self.sign * self.means(pair[1])
        estimate = np.interp(score, others, self.places, left=-np.inf, right=np.inf)
        places = np.linspace(self.places[0], self.places[-1], POINTS)
        found = [self.grid.difference(pair, own, self.interpolated(place)) for place in places]
        is_decided = np.array([x.is_significant or x.p is None for x in found])
        is_ahead = np.array([self.sign * x.diff > 0 for x in found])
        # The interval runs from the first size that is not clearly too small to the last that is
        # not clearly too large. A gap between them widens it, which errs on the safe side.
        not_too_small, not_too_large = ~(is_decided & is_ahead), ~(is_decided & ~is_ahead)
        low = -np.inf if not_too_small[0] else places[not_too_small].min(initial=np.inf)
        high = np.inf if not_too_large[-1] else places[not_too_large].max(initial=-np.inf)
        ratios = np.exp2(np.array([estimate, low, high]) - self.places[index])
        return ratios[0], ratios[1], ratios[2]


def curves_of(grid: Grid) -> list[Curve]:
    columns = list(grid.columns.values())
    if columns[0].condition.size is None:
        return []
    names = list(dict.fromkeys(column.condition.across for column in columns))
    curves = [Curve(grid, x, [c for c in columns if c.condition.across == x]) for x in names]
    if len(names) > 1 and AVERAGE in grid.weights:
        curves.append(Curve(grid, AVERAGE, columns))
    return curves


def findings(grid: Grid, setting: str) -> Iterator[str]:
    tested = [(curve, pair) for curve in curves_of(grid) for pair in grid.pairs]
    slopes = corrected([grid.difference(pair, curve.slope()) for curve, pair in tested])
    for (curve, pair), slope in zip(tested, slopes, strict=True):
        where = f"For {curve.name}, the" if curve.name else "The"
        gains = curve.sign * (curve.means(pair[0]) - curve.means(pair[1]))
        trend = "has no clear trend"
        if slope.is_significant:
            trend = "grows" if slope.diff > 0 else "shrinks"
        unit = "doubling" if curve.is_logarithmic else "unit"
        interval = f" (95% interval {slope.low:+.2g} to {slope.high:+.2g})" if slope.p else ""
        yield (
            f"{where} gain of {pair[0]} over {pair[1]} {trend} with {setting}: it goes from "
            f"{gains[0]:+.3g} to {gains[-1]:+.3g}, by {slope.diff:+.2g} for each {unit}{interval}."
        )
        if curve.improves_steadily(pair[1]):
            yield from (_needed(curve, pair, i, setting) for i in range(len(curve.sizes)))
        elif curve.is_logarithmic:
            yield f"{pair[1]} does not improve at each step of {setting}, so there is no ratio."


def _needed(curve: Curve, pair: Pair, index: int, setting: str) -> str:
    size = curve.sizes[index]

    def in_words(ratio: float) -> str:
        if ratio == np.inf:
            return f"over {curve.sizes[-1] / size:.3g}"
        return f"{ratio:.3g}" if ratio else f"under {curve.sizes[0] / size:.3g}"

    estimate, low, high = curve.ratio(pair, index)
    where = f" for {curve.name}" if curve.name else ""
    interval = f" (95% interval {in_words(low)} to {in_words(high)})"
    if low == np.inf or high == 0:  # the whole interval lies beyond the sizes that were run
        interval = ""
    return (
        f"To score as {pair[0]} does{where} at {setting}={size}, {pair[1]} needs "
        f"{in_words(estimate)} times as much{interval}."
    )


def figure(grid: Grid, setting: str) -> Figure:
    """Each method's mean is a line, and the 95% interval of that mean over the seeds a band."""
    curves, lines = curves_of(grid), {}
    size = max(4.0 * len(curves), 5.5), 3.4 + 0.25 * len(grid.methods)
    drawn = Figure(size, layout="constrained")
    for curve, axes in zip(curves, drawn.subplots(1, len(curves), squeeze=False)[0], strict=True):
        for number, method in enumerate(grid.methods):
            scores = np.array([grid.by_seed(method, own) for own in curve.at])  # (sizes, seeds)
            mean, colour = scores.mean(axis=1), f"C{number % 10}"
            half = stats.sem(scores, axis=1) * stats.t.isf(LEVEL / 2, scores.shape[1] - 1)
            (lines[method],) = axes.plot(curve.sizes, mean, "o-", color=colour)
            axes.fill_between(curve.sizes, mean - half, mean + half, color=colour, alpha=0.15, lw=0)
        axes.set_xscale("log" if curve.is_logarithmic else "linear")
        axes.set_xticks(curve.sizes, [f"{size:,}" for size in curve.sizes])
        axes.minorticks_off()
        axes.set_title(curve.name, parse_math=False)
        axes.set_xlabel(setting, parse_math=False)
        metric = AVERAGE if curve.name == AVERAGE else curve.column.condition.test_metric
        axes.set_ylabel(metric, parse_math=False)
    add_legend(drawn, lines)
    return drawn

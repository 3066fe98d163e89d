"""The rule that keeps or discards a try. In these scores and gains, higher is always better.

One run screens the try. It was selected for being good, so it counts no further. Fresh runs follow
in pairs, until their mean is no longer promising, or is significantly above the incumbent's.
benchmarks/tries.py measures the false keeps, the gains that are found, and the runs that it takes.
"""

from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from seqlab.reports.significance import Difference, difference_of_means

INCUMBENT_RUNS = 10  # made after it was kept, so they were not selected
FRESH_RUNS = 2, 4, 6, 8  # at each look
FEWEST_TO_KEEP = 4
PROMISING = 0.5  # standard deviations of the incumbent's runs
LEVEL = 0.003  # one-sided, at each look. It is this low since a campaign has a hundred tries.


class Decision(NamedTuple):
    verdict: str  # "keep", "discard" or "undecided"
    reason: str
    gain: Difference  # over the incumbent


def judge(
    run: Callable[[int], Sequence[float]],
    incumbents: Sequence[Sequence[float]],
    margin: float | None = None,
) -> Decision:
    """`run(n)` scores the try under n new seeds. The last of `incumbents` is the present one.

    `margin` counts from the best of them, or one simplification after another could lose it again.
    """
    incumbent = incumbents[-1]
    to_beat = {"It is better than the incumbent.": incumbent}
    if margin:
        lowered = [score - margin for score in max(incumbents, key=fmean)]
        to_beat[f"It is no worse than the best incumbent, within {margin:g}."] = lowered

    def is_promising(scores: Sequence[float]) -> bool:
        return any(fmean(scores) - fmean(x) > PROMISING * stdev(x) for x in to_beat.values())

    if not is_promising(screen := run(1)):
        gain = difference_of_means(incumbent, screen)
        return Decision("discard", "Its first run was not promising.", gain)

    fresh: list[float] = []
    for count in FRESH_RUNS:
        fresh += run(count - len(fresh))
        gain = difference_of_means(incumbent, fresh)
        if not is_promising(fresh):
            return Decision("discard", "Fresh runs did not confirm its first run.", gain)
        for reason, scores in to_beat.items():
            if count >= FEWEST_TO_KEEP and _is_above(fresh, scores):
                return Decision("keep", reason, gain)
    return Decision("undecided", "It is promising, but too close to the noise to tell.", gain)


def _is_above(scores: Sequence[float], other: Sequence[float]) -> bool:
    """There is no p-value if neither side varies, as when every run is right on every row."""
    found = difference_of_means(other, scores)
    return found.diff > 0 and (found.p is None or found.p / 2 < LEVEL)

"""What a difference from the baseline supports, and what the study could have found."""

from itertools import count

from seqlab.contracts import Direction
from seqlab.reports.significance import LEVEL, POWER, Difference, detectable_gain
from seqlab.study.plan import Plan, Setup
from seqlab.study.ranges import as_typed


def verdict(found: Difference, direction: Direction, margin: float | None) -> str:
    if found.is_significant:
        return "better" if (found.diff > 0) == (direction == "max") else "worse"
    if found.low is None or found.high is None or margin is None:
        return "undecided"
    return (
        f"equal within {margin:g}" if -margin < found.low and found.high < margin else "undecided"
    )


def sensitivity(found: Difference, plan: Plan) -> str:
    """More seeds do not lessen the variance from the test rows, so that sets a floor."""
    level = LEVEL / len(plan.pairs)  # what Holm's method asks of the smallest p-value
    if not (gain := detectable_gain(found, level)):
        return "The scores do not vary, so the smallest detectable gain is unknown."
    text = f"The smallest gain that this study would detect {POWER:.0%} of the time is {gain:.2g}."
    floor = detectable_gain(found._replace(over_seeds=()), level)
    if (smaller := (gain + floor) / 2) < 0.95 * gain:
        more = count(plan.seeds + 1)
        seeds = next(x for x in more if detectable_gain(found, level, x / plan.seeds) <= smaller)
        text += f" A gain of {smaller:.2g} would need about {seeds} seeds."
    return text + (
        f" With these test rows, no number of seeds gets below {floor:.2g}." if floor else ""
    )


def edge_warnings(method: str, searches: list[list[Setup]], finals: list[Setup]) -> list[str]:
    """For a setting whose winner, in most searches, is in the outer tenth of the values tried."""
    found = []
    for key in finals[0].values:
        tried = [{as_typed(x.values[key]): x.values[key] for x in own}.values() for own in searches]
        if any(len(x) < 3 or not {*map(type, x)} <= {int, float} for x in tried):
            continue  # names have no order, and of two values each is an edge
        for end, reverse in ("lower", False), ("upper", True):
            outer = [sorted(x, reverse=reverse)[: max(len(x) // 10, 1)] for x in tried]
            hits = sum(final.values[key] in x for final, x in zip(finals, outer, strict=False))
            if hits > len(searches) / 2:
                found.append(
                    f"For {method}, the best {key} lies at the {end} edge of its range in {hits} "
                    f"of {len(searches)} searches. A wider range might do better."
                )
    return found

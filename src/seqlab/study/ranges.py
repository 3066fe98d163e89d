"""The values that a tuned setting can take: a list of choices, or a range as in {log: [1, 9]}."""

import json
import math
from collections import Counter
from typing import Annotated, Any

from pydantic import AfterValidator

KINDS = {"log": "log-uniform", "linear": "uniform", "int": "whole numbers"}
MOST_COUNTED = 100  # a longer range of whole numbers is searched as if it were continuous


def _checked(space: Any) -> Any:
    if isinstance(space, list) and space:
        return space
    if not (isinstance(space, dict) and len(space) == 1 and kind_of(space) in KINDS):
        raise ValueError("write a list of choices, or one of log, linear and int: {log: [1, 9]}")
    kind, bounds = kind_of(space), space[kind_of(space)]
    numbers = (int,) if kind == "int" else (int, float)
    if not (
        isinstance(bounds, list) and len(bounds) == 2 and all(type(x) in numbers for x in bounds)
    ):
        wanted = "whole numbers" if kind == "int" else "numbers"
        raise ValueError(f"{kind} takes two {wanted}, as in [1, 9]")
    if not (0 if kind == "log" else -math.inf) < bounds[0] < bounds[1] < math.inf:
        raise ValueError("the lower end of a range comes first, and under log it is above 0")
    return space


Space = Annotated[Any, AfterValidator(_checked)]


def kind_of(space: Space) -> str:
    return "choices" if isinstance(space, list) else str(next(iter(space)))


def choices_or_ends(space: Space) -> list[Any]:
    """All choices, or the two ends of a range."""
    return space if isinstance(space, list) else space[kind_of(space)]


def few_values(space: Space) -> list[Any] | None:
    """All its values, if they are a list of choices or a short range of whole numbers."""
    ends = choices_or_ends(space)
    if kind_of(space) == "int" and ends[1] - ends[0] < MOST_COUNTED:
        return list(range(ends[0], ends[1] + 1))
    return ends if kind_of(space) == "choices" else None


def balanced_values(spaces: list[Space], points: list[list[float]]) -> list[list[Any]]:
    """For each point, a value of each space. No choice is repeated before all have been tried.

    Nor is a combination of choices. Among the values that have been tried least, a point takes the
    one nearest to its position. A value depends only on earlier points and earlier spaces.
    """
    tried: Counter[tuple[Any, ...]] = Counter()
    found = []
    for point in points:
        values, combination = [], tuple[int, ...]()
        for number, (space, position) in enumerate(zip(spaces, point, strict=True)):
            if (options := few_values(space)) is None:
                values.append(value_at(space, position))
                continue
            _, _, _, index = min(
                (
                    tried["combination", *combination, i],
                    tried["value", number, i],
                    abs(i + 0.5 - position * len(options)),
                    i,
                )
                for i in range(len(options))
            )
            combination += (index,)
            tried.update([("combination", *combination), ("value", number, index)])
            values.append(options[index])
        found.append(values)
    return found


def value_at(space: Space, position: float) -> Any:
    """For a position from 0 up to, and not including, 1."""
    if (kind := kind_of(space)) == "choices":
        return space[int(position * len(space))]
    low, high = choices_or_ends(space)
    if kind == "int":
        return low + int(position * (high - low + 1))
    value = low * (high / low) ** position if kind == "log" else low + position * (high - low)
    # About three digits, so that the value in a paper is the one that ran.
    scale = min(value, high - low) if kind == "log" else high - low
    return float(min(max(round(value, 2 - math.floor(math.log10(scale))), low), high))


def as_typed(value: Any) -> str:
    """As on the command line."""
    return (
        value
        if isinstance(value, str)
        else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    )


def in_words(space: Space) -> str:
    ends = [*map(as_typed, choices_or_ends(space))]
    if (kind := kind_of(space)) == "choices":
        return f"one of {', '.join(ends)}"
    return f"{KINDS[kind]} from {ends[0]} to {ends[1]}"

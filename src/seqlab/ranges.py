"""Types for settings that have a range, as in `def __init__(self, dropout: Probability = 0.1)`.

A config's values are checked against them before the class is built.
"""

from typing import Annotated

from annotated_types import Ge, Gt, Le, Lt

_INFINITY = float("inf")

PositiveInt = Annotated[int, Ge(1)]
NonNegativeInt = Annotated[int, Ge(0)]
PositiveFloat = Annotated[float, Gt(0), Lt(_INFINITY)]
NonNegativeFloat = Annotated[float, Ge(0), Lt(_INFINITY)]
Probability = Annotated[float, Ge(0), Le(1)]

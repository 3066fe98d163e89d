"""Types for settings that have a range, as in `def __init__(self, dropout: Probability = 0.1)`.

A config's values are checked against them before the class is built.
"""

from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le, Lt

_INFINITY = float("inf")

PositiveInt = Annotated[int, Ge(1)]
NonNegativeInt = Annotated[int, Ge(0)]
PositiveFloat = Annotated[float, Gt(0), Lt(_INFINITY)]
NonNegativeFloat = Annotated[float, Ge(0), Lt(_INFINITY)]
Probability = Annotated[float, Ge(0), Le(1)]
Share = Annotated[float, Gt(0), Le(1)]  # in (0, 1]
OpenShare = Annotated[float, Gt(0), Lt(1)]  # in (0, 1)
Precision = Literal["32-true", "bf16-true", "16-true", "int8"]  # for predicting

# For the classes of libraries that our configs name, and that check too little themselves.
LIBRARY_RANGES: dict[str, dict[str, Any]] = {
    "ReduceLROnPlateau": {
        "warmup_steps": NonNegativeInt,
        "factor": OpenShare,
        "patience": NonNegativeInt,
        "threshold": NonNegativeFloat,
        "cooldown": NonNegativeInt,
        "min_lr": NonNegativeFloat | list[NonNegativeFloat],
    },
    "EarlyStopping": {"min_delta": NonNegativeFloat},
    "TQDMProgressBar": {"refresh_rate": NonNegativeInt},
}

"""Learning-rate schedules. They advance once for each optimizer step that is not skipped."""

import math
from collections.abc import Callable
from typing import Literal

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from seqlab.errors import InputError
from seqlab.ranges import NonNegativeInt, PositiveFloat, PositiveInt, Share


def constant(
    optimizer: Optimizer, total_steps: float, warmup_steps: NonNegativeInt = 0
) -> LambdaLR:
    """Rise to the optimizer's rate, and stay there."""
    return LambdaLR(optimizer, lambda step: _warmup(step, warmup_steps))


def linear(optimizer: Optimizer, total_steps: float, warmup_steps: NonNegativeInt = 0) -> LambdaLR:
    """Rise to the optimizer's rate, then fall in a straight line to zero at the end of the run."""
    return polynomial(optimizer, total_steps, warmup_steps)


def polynomial(
    optimizer: Optimizer,
    total_steps: float,
    warmup_steps: NonNegativeInt = 0,
    decay_steps: PositiveInt | None = None,
    end_lr: float = 0.0,
    power: PositiveFloat = 1.0,
    decay_from_start: bool = False,
) -> LambdaLR:
    """Rise to the optimizer's rate lr, then follow (lr - end_lr)(1 - progress)^power + end_lr."""
    if decay_steps is None:
        _require_end(total_steps)
    start = 0 if decay_from_start else warmup_steps
    length = decay_steps or total_steps - start
    return _decay(optimizer, lambda x: (1 - x) ** power, warmup_steps, start, length, end_lr)


def cosine(
    optimizer: Optimizer, total_steps: float, warmup_steps: NonNegativeInt = 0, end_lr: float = 0.0
) -> LambdaLR:
    """Rise to the optimizer's rate, then fall along half a cosine (Loshchilov and Hutter, 2017)."""
    _require_end(total_steps)
    return _decay(
        optimizer, _cosine, warmup_steps, warmup_steps, total_steps - warmup_steps, end_lr
    )


def wsd(
    optimizer: Optimizer,
    total_steps: float,
    warmup_steps: NonNegativeInt = 0,
    decay_fraction: Share = 0.2,
    shape: Literal["linear", "cosine"] = "linear",
    end_lr: float = 0.0,
) -> LambdaLR:
    """Warm-up, stable, decay (Hu et al., 2024): the rate falls only over the run's last part."""
    _require_end(total_steps)
    start = max(total_steps - max(round(decay_fraction * total_steps), 1), warmup_steps)
    curve = _cosine if shape == "cosine" else lambda x: 1 - x
    return _decay(optimizer, curve, warmup_steps, start, total_steps - start, end_lr)


def _decay(
    optimizer: Optimizer,
    curve: Callable[[float], float],
    warmup_steps: int,
    start: float,
    length: float,
    end_lr: float,
) -> LambdaLR:
    """`curve` falls from 1 to 0 as its argument, the progress of the decay, goes from 0 to 1.

    `end_lr` is where `optimizer.lr` ends. A group with another rate falls by the same factor.
    """
    lr = optimizer.defaults.get("lr", optimizer.param_groups[0]["lr"])
    if not 0 <= end_lr <= lr:
        raise InputError(f"end_lr lies between 0 and optimizer.lr={lr}, not at {end_lr}.")
    floor = end_lr / lr if end_lr else 0.0

    def factor(step: int) -> float:
        if step < warmup_steps:
            return _warmup(step, warmup_steps)
        progress = min(max(step - start, 0) / max(length, 1), 1.0)
        return (1 - floor) * curve(progress) + floor

    return LambdaLR(optimizer, factor)


def _cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def _warmup(step: int, warmup_steps: int) -> float:
    return (step + 1) / warmup_steps if step < warmup_steps else 1.0


def _require_end(total_steps: float) -> None:
    if not 0 <= total_steps < math.inf:
        raise InputError("A decay needs an end: set trainer.max_epochs, max_steps or max_time.")

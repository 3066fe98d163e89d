"""Learning-rate schedules. They advance once for each optimizer step that is not skipped."""

from collections.abc import Callable

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from seqlab.errors import InputError, require_positive


def constant(optimizer: Optimizer, total_steps: float, warmup_steps: int = 0) -> LambdaLR:
    """Rise to the optimizer's rate, and stay there."""
    return LambdaLR(optimizer, lambda step: _warmup(step, warmup_steps))


def linear(optimizer: Optimizer, total_steps: float, warmup_steps: int = 0) -> LambdaLR:
    """Rise to the optimizer's rate, then fall in a straight line to zero at the end of the run."""
    return polynomial(optimizer, total_steps, warmup_steps)


def polynomial(
    optimizer: Optimizer,
    total_steps: float,
    warmup_steps: int = 0,
    decay_steps: int | None = None,
    end_lr: float = 0.0,
    power: float = 1.0,
    decay_from_start: bool = False,
) -> LambdaLR:
    """Rise to the optimizer's rate lr, then follow (lr - end_lr)(1 - progress)^power + end_lr."""
    require_positive(decay_steps=decay_steps)
    if decay_steps is None and not 0 <= total_steps < float("inf"):
        raise InputError("A decay needs an end: set trainer.max_epochs or max_steps.")
    if power <= 0:
        raise InputError(f"power must be above 0, not {power}.")
    rates = [group["lr"] for group in optimizer.param_groups]
    if not 0 <= end_lr <= min(rates):
        raise InputError(f"end_lr lies between 0 and optimizer.lr={min(rates)}, not at {end_lr}.")
    start = 0 if decay_from_start else warmup_steps
    length = decay_steps or max(total_steps - start, 1)

    def falling_to(floor: float) -> Callable[[int], float]:
        def factor(step: int) -> float:
            if step < warmup_steps:
                return _warmup(step, warmup_steps)
            progress = min((step - start) / length, 1.0)
            return (1 - floor) * (1 - progress) ** power + floor

        return factor

    return LambdaLR(optimizer, [falling_to(end_lr / lr if end_lr else 0.0) for lr in rates])


def _warmup(step: int, warmup_steps: int) -> float:
    return (step + 1) / warmup_steps if step < warmup_steps else 1.0

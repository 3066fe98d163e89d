"""Learning-rate schedules. They advance once for each optimizer step."""

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from seqlab.errors import InputError


def constant(optimizer: Optimizer, total_steps: float, warmup_steps: int = 0) -> LambdaLR:
    """Rise to the optimizer's rate, and stay there."""
    return LambdaLR(optimizer, lambda step: _warmup(step, warmup_steps))


def linear(optimizer: Optimizer, total_steps: float, warmup_steps: int = 0) -> LambdaLR:
    """Rise to the optimizer's rate, then fall in a straight line to zero at the end of the run."""
    if not 0 <= total_steps < float("inf"):
        raise InputError("A linear decay needs an end: set trainer.max_epochs or max_steps.")

    def factor(step: int) -> float:
        progress = (step - warmup_steps) / max(total_steps - warmup_steps, 1)
        return _warmup(step, warmup_steps) * (1 - min(max(progress, 0.0), 1.0))

    return LambdaLR(optimizer, factor)


def _warmup(step: int, warmup_steps: int) -> float:
    return (step + 1) / warmup_steps if step < warmup_steps else 1.0

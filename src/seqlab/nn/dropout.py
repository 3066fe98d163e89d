"""Dropout that is quick on a CPU, where PyTorch's own spends its time drawing random numbers."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import torch
from torch import Tensor, nn

LEVELS = 2**16


class Dropout(nn.Dropout):
    """Gets four decisions from each 64-bit draw, so the rate is rounded to a 65,536th."""

    def forward(self, x: Tensor) -> Tensor:
        dropped = round(self.p * LEVELS)
        eager_cpu = x.is_cpu and not torch.compiler.is_compiling()
        if not (self.training and eager_cpu and 0 < dropped < LEVELS):
            return super().forward(x)
        words = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: x.numel()].view(x.shape)
        kept = draws.ge_(dropped - LEVELS // 2).to(x.dtype)
        return x * kept.mul_(LEVELS / (LEVELS - dropped))


def without_dropout(model: nn.Module) -> AbstractContextManager[None]:
    return in_modes([(module, False) for module in model.modules()])


@contextmanager
def in_modes(modes: Sequence[tuple[nn.Module, bool]]) -> Iterator[None]:
    """Each module with its value of `training`, and afterwards with the one that it had."""
    earlier = [(module, module.training) for module, _ in modes]
    try:
        for module, is_training in modes:
            module.training = is_training
        yield
    finally:
        for module, was_training in earlier:
            module.training = was_training

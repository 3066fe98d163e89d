"""Cross-entropy over a large vocabulary, in fewer passes over the logits than PyTorch makes."""

from typing import Any

import torch
from torch import Tensor


def losses_and_guesses(logits: Tensor, gold: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's loss (M,) and its likeliest class (M,), for logits (M, classes)."""
    wide = logits.to(torch.promote_types(logits.dtype, torch.float32))
    return _CrossEntropy.apply(wide, gold[:, None])


class _CrossEntropy(torch.autograd.Function):
    """The probabilities become the gradient in place, so backward can run only once."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, gold: Tensor) -> tuple[Tensor, Tensor]:
        top, guess = logits.max(dim=1, keepdim=True)
        probabilities = logits.softmax(dim=1)
        # By way of the largest probability: the gold one may have rounded to zero.
        losses = top - logits.gather(1, gold) - probabilities.gather(1, guess).log()
        ctx.save_for_backward(probabilities, gold)
        return losses[:, 0], guess[:, 0]

    @staticmethod
    def backward(ctx: Any, outer: Tensor, _: Tensor) -> tuple[Tensor, None]:
        probabilities, gold = ctx.saved_tensors
        return probabilities.mul_(outer[:, None]).scatter_add_(1, gold, -outer[:, None]), None

"""An output layer and its cross-entropy in one, which never holds the logits of a whole batch."""

from typing import Any

import torch
from torch import Tensor

LOGITS_ON_CPU, LOGITS_ELSEWHERE = 2**22, 2**28  # at a time
FEWEST_ROWS = 1024  # in a part; with fewer, the matrix products are slow


def linear_cross_entropy(
    x: Tensor, weight: Tensor, gold: Tensor, label_smoothing: float = 0.0
) -> Tensor:
    """`cross_entropy(x @ weight.T, gold)`, for states (N, H), a weight (V, H) and `gold` (N,)."""
    loss = _LinearCrossEntropy.apply(x, weight, gold)
    if not label_smoothing:
        return loss
    # Smoothing moves a share of the target from the gold logit to the mean of all logits.
    gold_above_mean = x * (weight.index_select(0, gold) - weight.mean(dim=0))
    return loss + label_smoothing * gold_above_mean.sum(dtype=loss.dtype) / max(len(x), 1)


class _LinearCrossEntropy(torch.autograd.Function):
    """The gradients are computed in `forward`, while each part's logits are at hand."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, gold: Tensor) -> Tensor:
        rows = max((LOGITS_ON_CPU if x.is_cpu else LOGITS_ELSEWHERE) // len(weight), FEWEST_ROWS)
        wide = torch.promote_types(x.dtype, torch.float32)
        total, is_trained = x.new_zeros((), dtype=wide), ctx.needs_input_grad[1]
        of_x, of_weight = [], torch.zeros_like(weight if is_trained else weight[:0], dtype=wide)
        for part, right in zip(x.split(rows), gold[:, None].split(rows), strict=True):
            logits = (part @ weight.T).to(wide)
            top, of_gold = logits.amax(dim=1, keepdim=True), logits.gather(1, right)
            probabilities = torch.softmax(logits, dim=1, out=logits)
            # By way of the largest probability: the gold one may have rounded to zero.
            total += (top - of_gold - probabilities.amax(dim=1, keepdim=True).log()).sum()
            # The gradient of the logits: the probabilities, less one at the right token.
            of_logits = probabilities.scatter_add_(1, right, -torch.ones_like(top)).to(x.dtype)
            of_x.append(of_logits @ weight)
            if not is_trained:
                continue
            if of_weight.dtype == part.dtype and not torch.is_autocast_enabled(x.device.type):
                of_weight.addmm_(of_logits.T, part)
            else:
                of_weight += of_logits.T @ part
        ctx.save_for_backward(torch.cat(of_x).to(wide), of_weight)
        return total / max(len(x), 1)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor | None, None]:
        of_x, of_weight = ctx.saved_tensors
        factor = outer / max(len(of_x), 1)
        return of_x * factor, of_weight * factor if len(of_weight) else None, None

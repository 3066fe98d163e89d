"""An output layer and its cross-entropy in one, which never holds the logits of a whole batch."""

from typing import Any

import torch
from torch import Tensor

LOGITS_ON_CPU, LOGITS_ELSEWHERE = 2**22, 2**28  # at a time; on a CPU, few enough for its cache


def linear_cross_entropy(x: Tensor, weight: Tensor, gold: Tensor) -> Tensor:
    """`cross_entropy(x @ weight.T, gold)`, for states (N, H), a weight (V, H) and `gold` (N,)."""
    return _LinearCrossEntropy.apply(x, weight, gold)


class _LinearCrossEntropy(torch.autograd.Function):
    """The gradients are computed in `forward`, while each part's logits are at hand."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, gold: Tensor) -> Tensor:
        rows = max((LOGITS_ON_CPU if x.is_cpu else LOGITS_ELSEWHERE) // len(weight), 256)
        wide = torch.promote_types(x.dtype, torch.float32)
        total = x.new_zeros((), dtype=wide)
        of_x, of_weight = [], torch.zeros_like(weight, dtype=wide)
        for part, right in zip(x.split(rows), gold[:, None].split(rows), strict=True):
            log_probs = (part @ weight.T).log_softmax(dim=1, dtype=wide)
            total -= log_probs.gather(1, right).sum()
            # The gradient of the logits: the probabilities, less one at the right token.
            of_logits = log_probs.exp_().scatter_add_(1, right, -torch.ones_like(right, dtype=wide))
            of_logits = of_logits.to(x.dtype)
            of_x.append(of_logits @ weight)
            of_weight += of_logits.T @ part
        ctx.save_for_backward(torch.cat(of_x).to(wide), of_weight)
        return total / max(len(x), 1)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor, None]:
        of_x, of_weight = ctx.saved_tensors
        factor = outer / max(len(of_x), 1)
        return of_x * factor, of_weight * factor, None

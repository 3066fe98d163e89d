"""A pointer-generator with coverage (See et al., 2017), on top of any decoder's outputs.

B is the number of texts, K of beams, S the source length, T the target length, H the width and
V the size of the vocabulary.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Pointing(NamedTuple):
    """What the pointer finds at each step. The leading dimensions are (B, K, T), or (N,)."""

    attention: Tensor  # (..., S)
    coverage: Tensor  # (..., S), the sum of the attention of all earlier steps
    generates: Tensor  # (..., 1), the paper's p_gen; a token is copied with the rest
    outputs: Tensor  # (..., H), for the output layer

    def probabilities(self, logits: Tensor, source: Tensor) -> Tensor:
        """(..., V), from the output layer's `logits` (..., V) and the source's ids (..., S)."""
        generated = self.generates * logits.softmax(dim=-1, dtype=self.attention.dtype)
        return generated.scatter_add(-1, source, (1 - self.generates) * self.attention)

    def log_probabilities(self, logits: Tensor, source: Tensor) -> Tensor:
        """They sum to one, so a loss or a search can take them for logits."""
        mixed = self.probabilities(logits, source)
        return (mixed + torch.finfo(mixed.dtype).tiny).log()

    def overlap(self) -> Tensor:
        """Each step's coverage loss: how much of its attention falls where some fell before."""
        return torch.minimum(self.attention, self.coverage).sum(dim=-1)


class Pointer(nn.Module):
    """With `coverage`, the attention that a position has had so far changes its score."""

    def __init__(self, width: int, coverage: bool) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)
        self.coverage_factor = nn.Linear(width, 1) if coverage else None
        self.switch = nn.Linear(2 * width, 1)
        self.combine = nn.Linear(width, width, bias=False)

    def forward(self, outputs: Tensor, values: Tensor, mask: Tensor, coverage: Tensor) -> Pointing:
        """For the decoder's `outputs` (B, K, T, H), and the `coverage` (B, K, S) before them.

        `values` (B, S, H) are the encoder's states, and `mask` (B, S) is false on their padding.
        """
        steps, wide = outputs.shape[1:3], torch.promote_types(outputs.dtype, torch.float32)
        scores = self.query(outputs).flatten(1, 2) @ values.mT
        scores = scores.to(wide).masked_fill(~mask[:, None], -torch.inf).unflatten(1, steps)
        if self.coverage_factor is None:
            attention = scores.softmax(dim=-1)
        else:
            attention = _attend_in_turn(scores, self.coverage_factor(outputs), coverage)
        context = (attention.flatten(1, 2).to(values.dtype) @ values).unflatten(1, steps)
        return Pointing(
            attention,
            coverage=coverage[:, :, None] + attention.cumsum(dim=2) - attention,
            generates=self.switch(torch.cat([outputs, context], dim=-1)).to(wide).sigmoid(),
            outputs=outputs + self.combine(context),
        )


def _attend_in_turn(scores: Tensor, factors: Tensor, coverage: Tensor) -> Tensor:
    """One step at a time, because each depends on the attention of those before it."""
    attention = []
    for score, factor in zip(scores.unbind(dim=2), factors.unbind(dim=2), strict=True):
        attention.append((score + factor * coverage).softmax(dim=-1))
        coverage = coverage + attention[-1]
    return torch.stack(attention, dim=2)

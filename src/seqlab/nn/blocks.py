"""The pre-norm Transformer block that decoders, encoders and encoder-decoders share.

It has rotary positions (Su et al., 2021) and no biases. B is the number of texts, T of tokens,
H the width, A the number of heads and D their size.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqlab.errors import InputError
from seqlab.nn.dropout import Dropout
from seqlab.nn.mixed import fused_attention
from seqlab.nn.prompt_cache import PromptCache

Past = Tensor  # one layer's keys and values so far, (B, 2, A, T, D)
Earlier = Past | PromptCache | None
Rotation = tuple[Tensor, Tensor]
# Which tokens a token sees. None: itself and the earlier ones. A mask (B, 1, T or 1, all T so far):
# those where it is true. A list with the lengths of the texts in one row: all of its own text.
Visible = Tensor | list[int] | None
# swiglu is from Shazeer (2020), and squared_relu from So et al. (2021).
Activation = Literal["swiglu", "relu", "squared_relu"]


def head_size(width: int, heads: int) -> int:
    if width % (2 * heads):
        raise InputError(
            f"{heads} heads do not divide the width {width} into parts of even size: "
            "change width or num_heads."
        )
    return width // heads


def rotations(positions: Tensor, head_size: int, base: float) -> Rotation:
    """Cosines and sines for `positions` (B, T), shaped (B, T, 1, D) for `rotate`."""
    # Not in the default dtype, which bf16-true changes.
    steps = torch.arange(0, head_size, 2, dtype=torch.float32, device=positions.device)
    frequencies = base ** -(steps / head_size)
    angles = positions[..., None, None] * frequencies
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn each pair of features i and i + D/2 by its angle."""
    return torch.addcmul(x * cos.to(x.dtype), x.roll(x.size(-1) // 2, dims=-1), sin.to(x.dtype))


class SelfAttention(nn.Module):
    """`qk_norm` normalises each head's queries and keys, which keeps high learning rates stable."""

    def __init__(self, width: int, heads: int, qk_norm: bool = False) -> None:
        super().__init__()
        self.heads, self.qk_norm = heads, qk_norm
        self.query, self.key, self.value, self.out = (
            nn.Linear(width, width, bias=False) for _ in range(4)
        )

    def forward(
        self, x: Tensor, rotation: Rotation, visible: Visible, past: Earlier
    ) -> tuple[Tensor, Past | None]:
        q, k, v = (f(x).unflatten(-1, (self.heads, -1)) for f in (self.query, self.key, self.value))
        if self.qk_norm:
            q, k = (F.rms_norm(y, y.shape[-1:], eps=1e-6).to(v.dtype) for y in (q, k))
        q, k, v = (y.transpose(1, 2) for y in (rotate(q, *rotation), rotate(k, *rotation), v))
        if isinstance(past, PromptCache):
            return self.out(past.attend(self, q, k, v).transpose(1, 2).flatten(2)), None
        if past is not None:
            past = torch.cat([past.to(k.dtype), torch.stack([k, v], dim=1)], dim=3)
            k, v = past.unbind(dim=1)
        if isinstance(visible, list):
            texts = zip(*(y.split(visible, dim=2) for y in (q, k, v)), strict=True)
            mixed = torch.cat([fused_attention(*text) for text in texts], dim=2)
        else:
            mixed = fused_attention(q, k, v, visible, is_causal=visible is None)
        return self.out(mixed.transpose(1, 2).flatten(2)), past


class Block(nn.Module):
    def __init__(
        self,
        width: int,
        heads: int,
        inner: int,
        eps: float,
        dropout: float,
        activation: Activation = "swiglu",
        qk_norm: bool = False,
    ) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(width, eps)
        self.attention = SelfAttention(width, heads, qk_norm)
        self.feed_forward_norm, self.activation = nn.RMSNorm(width, eps), activation
        self.gate = nn.Linear(width, inner, bias=False) if activation == "swiglu" else None
        self.up = nn.Linear(width, inner, bias=False)
        self.down = nn.Linear(inner, width, bias=False)
        self.dropout = Dropout(dropout)

    def forward(
        self, x: Tensor, rotation: Rotation, visible: Visible = None, past: Earlier = None
    ) -> tuple[Tensor, Past | None]:
        x, past = self.attend(x, rotation, visible, past)
        return self.feed_forward(x), past

    def attend(
        self, x: Tensor, rotation: Rotation, visible: Visible, past: Earlier
    ) -> tuple[Tensor, Past | None]:
        mixed, past = self.attention(self.attention_norm(x), rotation, visible, past)
        return x + self.dropout(mixed), past

    def feed_forward(self, x: Tensor) -> Tensor:
        y = self.feed_forward_norm(x)
        if self.gate is not None:
            y = F.silu(self.gate(y)) * self.up(y)
        else:
            y = F.relu(self.up(y))
            y = y * y if self.activation == "squared_relu" else y
        return x + self.dropout(self.down(y))


@torch.no_grad()
def start_as_identity(blocks: nn.Module) -> None:
    """Zero each layer that adds to the residual stream, so that new blocks change nothing."""
    for name, weight in blocks.named_parameters():
        if name.endswith(("out.weight", "down.weight")):
            weight.zero_()

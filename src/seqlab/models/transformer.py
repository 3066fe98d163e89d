"""An encoder-decoder Transformer (Vaswani et al., 2017), on the block of `nn/blocks.py`.

It differs from the paper in three ways. Self-attention has rotary positions, which give distances
within a text; sinusoids are added too, by which a target position finds its source position. Each
layer's output projection starts at zero, so training can start at a high rate. The attention's
weights have no dropout, which would rule out the fused kernel on a CPU.

One table embeds the source and the target, and is the output layer too. B is the number of texts,
K of beams, S the source length, T the target length, H the width, A the heads and D their size.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqlab.nn.blocks import (
    Activation,
    Block,
    Past,
    Rotation,
    head_size,
    rotations,
    start_as_identity,
)
from seqlab.nn.dropout import Dropout
from seqlab.nn.fused_loss import linear_cross_entropy
from seqlab.nn.host import real_rows
from seqlab.nn.mixed import fused_attention
from seqlab.nn.sequences import to_grid
from seqlab.ranges import NonNegativeInt, PositiveInt, Probability

NORM_EPS, POSITION_BASE = 1e-6, 10_000.0


class Memory(NamedTuple):
    """What the decoder knows of the source. The beams of a text share it."""

    layers: list[Tensor]  # each decoder layer's keys and values, (B, 2, A, S, D)
    visible: Tensor  # (B, 1, 1, S), false on padding


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """From (1, T) to (1, T, H)."""
    # Not in the default dtype, which bf16-true changes.
    steps = torch.arange(0, width, 2, dtype=torch.float32, device=positions.device)
    frequencies = POSITION_BASE ** -(steps / width)
    angles = positions[..., None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


class CrossAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (
            nn.Linear(width, width, bias=False) for _ in range(4)
        )

    def keys_and_values(self, encoded: Tensor) -> Tensor:
        """From the encoder's states (B, S, H) to (B, 2, A, S, D)."""
        both = torch.stack([self.key(encoded), self.value(encoded)], dim=1)
        return both.unflatten(-1, (self.heads, -1)).transpose(2, 3)

    def forward(self, x: Tensor, source: Tensor, visible: Tensor) -> Tensor:
        """`x` is (B * K, T, H). A text's beams are K * T queries over one copy of its source."""
        k, v = source.unbind(dim=1)
        q = self.query(x).view(len(source), -1, self.heads, k.size(-1)).transpose(1, 2)
        return self.out(fused_attention(q, k, v, visible).transpose(1, 2).reshape(x.shape))


class DecoderBlock(nn.Module):
    """A block, with attention to the source between its two halves."""

    def __init__(self, width: int, heads: int, **options: Any) -> None:
        super().__init__()
        self.block = Block(width, heads, **options)
        self.source_norm = nn.RMSNorm(width, NORM_EPS)
        self.source_attention = CrossAttention(width, heads)

    def forward(
        self,
        x: Tensor,
        rotation: Rotation,
        source: tuple[Tensor, Tensor],
        visible: Tensor | None = None,
        past: Past | None = None,
    ) -> tuple[Tensor, Past | None]:
        x, past = self.block.attend(x, rotation, visible, past)
        x = x + self.block.dropout(self.source_attention(self.source_norm(x), *source))
        return self.block.feed_forward(x), past


class Transformer(nn.Module):
    takes_gold = True

    def __init__(
        self,
        vocab_size: int,
        end_id: int,
        start_id: NonNegativeInt = 0,
        width: PositiveInt = 128,
        encoder_layers: PositiveInt = 4,
        decoder_layers: PositiveInt = 3,
        num_heads: PositiveInt = 4,
        feed_forward_size: PositiveInt = 384,
        activation: Activation = "relu",
        dropout: Probability = 0.0,
    ) -> None:
        super().__init__()
        self.start_id, self.end_id = start_id, end_id
        self.width, self.num_heads, self.head_size = width, num_heads, head_size(width, num_heads)
        options: dict[str, Any] = {
            "inner": feed_forward_size,
            "eps": NORM_EPS,
            "dropout": dropout,
            "activation": activation,
        }
        self.embedding, self.dropout = nn.Embedding(vocab_size, width), Dropout(dropout)
        self.encoder = nn.ModuleList(
            Block(width, num_heads, **options) for _ in range(encoder_layers)
        )
        self.encoder_norm = nn.RMSNorm(width, NORM_EPS)
        self.decoder = nn.ModuleList(
            DecoderBlock(width, num_heads, **options) for _ in range(decoder_layers)
        )
        self.decoder_norm = nn.RMSNorm(width, NORM_EPS)
        self.head = nn.Linear(width, vocab_size, bias=False)
        self.head.weight = self.embedding.weight
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        start_as_identity(self)

    def forward(
        self,
        source: Tensor,
        source_mask: Tensor,
        previous: Tensor,
        target_mask: Tensor,
        gold: Tensor | None = None,
        label_smoothing: float = 0.0,
    ) -> Tensor:
        """Teacher forcing: logits (N, vocabulary) for the N real positions of `target_mask`.

        Given those tokens as `gold` (N,), this returns the mean cross-entropy instead, which takes
        less time and memory.
        """
        memory = self.encode(source, source_mask)
        x, rotation = self._embed(previous)
        for block, keys_values in zip(self.decoder, memory.layers, strict=True):
            x, _ = block(x, rotation, (keys_values, memory.visible))
        x = self.decoder_norm(real_rows(x, target_mask))
        if gold is None:
            return self.head(x)
        return linear_cross_entropy(x, self.head.weight, gold, label_smoothing)

    def encode(self, source: Tensor, mask: Tensor) -> Memory:
        encoded, visible = self._encoder_states(source, mask)
        blocks: Any = self.decoder
        return Memory([x.source_attention.keys_and_values(encoded) for x in blocks], visible)

    def token_states(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        source, mask = to_grid(ids, lengths)
        return self._encoder_states(source, mask)[0], mask

    def init_state(self, memory: Memory, num_beams: int, max_length: int) -> list[Tensor]:
        """Each decoder layer's `Past` for every beam, (B, K, 2, A, T, D)."""
        shape = len(memory.visible), num_beams, 2, self.num_heads, 0, self.head_size
        return [memory.layers[0].new_zeros(shape)] * len(self.decoder)

    def step(
        self, tokens: Tensor, memory: Memory, state: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        beams, earlier = tokens.shape[:2], state[0].size(-2)
        x, rotation = self._embed(tokens.flatten(0, 1), first_position=earlier)
        keys = torch.arange(earlier + x.size(1), device=x.device)
        visible, layers = keys <= keys[earlier:, None], []
        for block, keys_values, past in zip(self.decoder, memory.layers, state, strict=True):
            x, past = block(x, rotation, (keys_values, memory.visible), visible, past.flatten(0, 1))
            layers.append(past.unflatten(0, beams))
        return self.head(self.decoder_norm(x[:, -1])).unflatten(0, beams), layers

    def _encoder_states(self, source: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        # The first position stays visible, or an empty text would give NaN.
        visible = F.pad(mask[:, 1:], (1, 0), value=True)[:, None, None]
        x, rotation = self._embed(source)
        for block in self.encoder:
            x, _ = block(x, rotation, visible)
        return self.encoder_norm(x), visible

    def _embed(self, ids: Tensor, first_position: int = 0) -> tuple[Tensor, Rotation]:
        """Rotations give self-attention distances. Sinusoids let the two sides align by place."""
        positions = first_position + torch.arange(ids.size(1), device=ids.device)[None]
        x = self.embedding(ids) * self.width**0.5
        x = x + sinusoids(positions, self.width).to(x.dtype)
        return self.dropout(x), rotations(positions, self.head_size, POSITION_BASE)

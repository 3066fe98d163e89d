"""Attention for a padded batch, in one call however many texts there are, as a GPU needs it.

The functions mirror those of `unpadded.py`. B is the number of texts, K of beams, S a padded
length, A the number of heads and D their size. Scores are not scaled: that is left to the queries.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from seqlab.nn.caches import BeamCache
from seqlab.nn.mixed import fused_attention

STEPS_AT_A_TIME = 32  # by which a search's cache grows


class PaddedSources(NamedTuple):
    """The sources' keys and values. The beams of a text share them."""

    layers: list[Tensor]  # [layer] (B, 2, A, S, D)
    bias: Tensor  # (B, 1, 1, S), -inf on padding


class PaddedBeamCache(BeamCache):
    """Each step takes the next K slots. Using old ones again would mean asking the GPU for them."""

    def advance(self) -> None:
        texts, num_beams, slots = self.visible.shape
        first = self.length * num_beams
        if first == slots:
            self._grow(STEPS_AT_A_TIME * num_beams)
        taken = torch.arange(first, first + num_beams, device=self.visible.device)
        self._take(taken.expand(texts, -1))

    def store(self, layer: int, keys_values: Tensor) -> tuple[Tensor, Tensor]:
        stored, num_beams = self.layers[layer], keys_values.size(1)
        newest = stored.narrow(3, (self.length - 1) * num_beams, num_beams)
        newest.copy_(keys_values.permute(0, 2, 3, 1, 4))
        keys, values = stored.unbind(1)
        return keys, values


def within_rows(qkv: Tensor, bias: Tensor, dropout: float) -> Tensor:
    """Self-attention: (B * S, 3, A, D) -> (B * S, A, D). `bias` is (B or 1, A, S, S)."""
    q, k, v = qkv.unflatten(0, (-1, bias.size(-1))).permute(2, 0, 3, 1, 4)
    return fused_attention(q, k, v, bias, dropout, scale=1.0).transpose(1, 2).flatten(0, 1)


def to_padded_sources(q: Tensor, sources: Tensor, bias: Tensor, dropout: float) -> Tensor:
    """Each source has equally many of the queries (rows, A, D), be they beams or positions."""
    k, v = sources.unbind(1)
    q = q.unflatten(0, (len(sources), -1)).transpose(1, 2)
    return fused_attention(q, k, v, bias, dropout, scale=1.0).transpose(1, 2).flatten(0, 1)


def as_bias(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """From (B, S) to (B, 1, 1, S), with 0 on the real tokens and -inf on padding."""
    return torch.where(mask, 0.0, -torch.inf).to(dtype)[:, None, None]

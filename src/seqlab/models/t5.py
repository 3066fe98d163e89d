"""T5 (Raffel et al., 2020), with the gated feed-forward of T5 1.1 and Flan-T5 (Shazeer, 2020).

Texts are never padded: the N tokens of a batch are concatenated, and attention goes text by text.
B is the number of texts, K of beams, S a source's length, H the width, A the heads, D their size.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqlab.errors import InputError, require_positive
from seqlab.nn.caches import BeamCache, SourceCache
from seqlab.nn.linear import Linear
from seqlab.nn.sequences import to_grid
from seqlab.nn.unpadded import to_sources, within_beams, within_texts
from seqlab.ranges import NonNegativeFloat, NonNegativeInt, PositiveInt, Probability

Attend = Callable[[Tensor], Tensor]  # one of `nn.unpadded`, with all but the projections bound
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}
ENCODER_CHUNK = 1024  # tokens encoded at a time in a search; more would only take memory


class RelativeBias(nn.Embedding):
    """A score for each head and distance: near ones exactly, far ones in logarithmic buckets."""

    def __init__(self, buckets: int, heads: int, max_distance: int, causal: bool) -> None:
        super().__init__(buckets, heads)
        nn.init.normal_(self.weight, std=0.1)
        self.max_distance, self.causal = max_distance, causal

    def forward(self, offsets: Tensor) -> Tensor:
        """(..., A) for `offsets`, each a key's position minus its query's."""
        per_side = self.num_embeddings if self.causal else self.num_embeddings // 2
        exact, distance = per_side // 2, offsets.abs()
        share = torch.log(distance.clamp(min=1).float() / exact) / math.log(
            self.max_distance / exact
        )
        far = (exact + (share * (per_side - exact)).long()).clamp(max=per_side - 1)
        bucket, ahead = torch.where(distance < exact, distance, far), offsets > 0
        if self.causal:
            return super().forward(bucket).masked_fill(ahead[..., None], -math.inf)
        return super().forward(bucket + per_side * ahead)

    def square(self, length: int) -> Tensor:
        """(A, length, length). Row i is a window on one table of all offsets."""
        offsets = torch.arange(1 - length, length, device=self.weight.device)
        return self(offsets).T.contiguous().unfold(1, length, 1).flip(1).contiguous()


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, size: int, eps: float) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.RMSNorm(width, eps)
        self.qkv = Linear(width, 3 * heads * size)
        self.out = Linear(heads * size, width)
        # Small queries stand in for the 1 / sqrt(D) that the scores lack.
        nn.init.normal_(self.qkv.weight[: heads * size], std=(width * size) ** -0.5)

    def forward(self, x: Tensor, attend: Attend) -> Tensor:
        qkv = self.qkv(self.norm(x)).unflatten(1, (3, self.heads, -1))
        return self.out(attend(qkv).flatten(1))


class CrossAttention(nn.Module):
    def __init__(self, width: int, heads: int, size: int, eps: float) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.RMSNorm(width, eps)
        self.q = Linear(width, heads * size, gain=size**-0.5)
        self.kv = Linear(width, 2 * heads * size)
        self.out = Linear(heads * size, width)

    def project(self, encoded: Tensor, lengths: list[int]) -> list[Tensor]:
        """Each source's keys and values (2, A, S, D)."""
        kv = self.kv(encoded).unflatten(1, (2, self.heads, -1))
        return [text.permute(1, 2, 0, 3).contiguous() for text in kv.split(lengths)]

    def forward(self, x: Tensor, attend: Attend) -> Tensor:
        queries = self.q(self.norm(x)).unflatten(1, (self.heads, -1))
        return self.out(attend(queries).flatten(1))


class FeedForward(nn.Module):
    def __init__(
        self, width: int, inner: int, activation: str, gated: bool, eps: float, dropout: float
    ) -> None:
        super().__init__()
        self.activation, self.gated = ACTIVATIONS[activation], gated
        self.norm = nn.RMSNorm(width, eps)
        self.up = Linear(width, 2 * inner if gated else inner)
        self.dropout = nn.Dropout(dropout)
        self.down = Linear(inner, width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.up(self.norm(x))
        if self.gated:
            gate, value = x.chunk(2, dim=1)
            return self.down(self.dropout(self.activation(gate) * value))
        return self.down(self.dropout(self.activation(x)))


class Block(nn.Module):
    """An encoder's block has no `cross`."""

    def __init__(
        self, own: SelfAttention, cross: CrossAttention | None, dense: FeedForward, dropout: float
    ) -> None:
        super().__init__()
        self.own, self.cross, self.dense = own, cross, dense
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, attend: Attend, read_source: Attend | None = None) -> Tensor:
        x = x + self.dropout(self.own(x, attend))
        if self.cross is not None:
            x = x + self.dropout(self.cross(x, read_source))
        return x + self.dropout(self.dense(x))


class T5(nn.Module):
    def __init__(
        self,
        vocab_size: int,
        end_id: int,
        start_id: NonNegativeInt = 0,
        width: int = 512,
        num_heads: int = 8,
        head_size: int = 64,
        feed_forward_size: PositiveInt = 2048,
        encoder_layers: int = 6,
        decoder_layers: int = 6,
        activation: Literal["relu", "gelu", "gelu_new", "silu"] = "relu",
        gated: bool = False,
        tie_embeddings: bool = True,
        scale_output: bool = True,
        num_buckets: PositiveInt = 32,
        max_distance: PositiveInt = 128,
        norm_eps: NonNegativeFloat = 1e-6,
        dropout: Probability = 0.1,
    ) -> None:
        super().__init__()
        require_positive(width=width, num_heads=num_heads, head_size=head_size)
        require_positive(encoder_layers=encoder_layers, decoder_layers=decoder_layers)
        if not 4 <= num_buckets < 2 * max_distance:
            raise InputError("num_buckets must be at least 4, and below twice max_distance.")
        self.start_id, self.end_id = start_id, end_id
        self.output_scale = width**-0.5 if scale_output else 1.0

        def block(decoding: bool) -> Block:
            sizes = width, num_heads, head_size, norm_eps
            cross = CrossAttention(*sizes) if decoding else None
            dense = FeedForward(width, feed_forward_size, activation, gated, norm_eps, dropout)
            return Block(SelfAttention(*sizes), cross, dense, dropout)

        self.embedding = nn.Embedding(vocab_size, width)
        self.dropout = nn.Dropout(dropout)
        self.encoder_bias = RelativeBias(num_buckets, num_heads, max_distance, causal=False)
        self.encoder = nn.ModuleList(block(False) for _ in range(encoder_layers))
        self.encoder_norm = nn.RMSNorm(width, norm_eps)
        self.decoder_bias = RelativeBias(num_buckets, num_heads, max_distance, causal=True)
        self.decoder = nn.ModuleList(block(True) for _ in range(decoder_layers))
        self.decoder_norm = nn.RMSNorm(width, norm_eps)
        self.head = Linear(width, vocab_size)
        if tie_embeddings:
            self.head.weight = self.embedding.weight

    def forward(
        self, source: Tensor, source_mask: Tensor, previous: Tensor, target_mask: Tensor
    ) -> Tensor:
        """Teacher forcing: logits (N, vocabulary) for the N real positions of `target_mask`."""
        memory, lengths = self.encode(source, source_mask), target_mask.sum(dim=1).tolist()
        attends = [self._within(lengths, self.decoder_bias)] * len(self.decoder)
        return self._logits(self._decode(previous[target_mask], attends, memory, lengths))

    def encode(self, source: Tensor, mask: Tensor) -> SourceCache:
        self._refuse_fp16(source.device)
        bias = self.encoder_bias.square(source.size(1))
        rows = len(source) if self.training else max(ENCODER_CHUNK // source.size(1), 1)
        crosses = [m for m in self.decoder.modules() if isinstance(m, CrossAttention)]
        memory = SourceCache([[] for _ in crosses])
        for ids, real in zip(source.split(rows), mask.split(rows), strict=True):
            lengths = real.sum(dim=1).tolist()
            x = self._encoded(ids[real], lengths, bias)
            for texts, cross in zip(memory.layers, crosses, strict=True):
                texts += cross.project(x, lengths)
        return memory

    def _encoded(self, ids: Tensor, lengths: list[int], bias: Tensor) -> Tensor:
        attend = partial(within_texts, lengths=lengths, bias=bias, dropout=self._dropout_rate)
        x = self.dropout(self.embedding(ids))  # (N, H)
        for block in self.encoder:
            x = block(x, attend)
        return self.dropout(self.encoder_norm(x))

    def token_states(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        self._refuse_fp16(ids.device)
        rows, mask = to_grid(torch.arange(len(ids), device=ids.device), lengths)
        states = self._encoded(ids, lengths.tolist(), self.encoder_bias.square(mask.size(1)))
        return states[rows], mask

    def init_state(self, memory: SourceCache, num_beams: int, max_length: int) -> BeamCache:
        return BeamCache.empty(memory, num_beams)

    def step(
        self, tokens: Tensor, memory: SourceCache, state: BeamCache
    ) -> tuple[Tensor, BeamCache]:
        texts, beams, length = tokens.shape
        if length == 1:
            attends = self._advance(state)
        else:  # use_cache=false: whole prefixes, as in teacher forcing
            lengths = [length] * (texts * beams)
            attends = [self._within(lengths, self.decoder_bias)] * len(self.decoder)
        x = self._decode(tokens.flatten(), attends, memory, [beams * length] * texts)
        return self._logits(x[length - 1 :: length]).unflatten(0, (texts, beams)), state

    def shard_units(self) -> list[nn.Module]:
        """`encode` calls each `kv` from outside its block."""
        crosses = [m.kv for m in self.decoder.modules() if isinstance(m, CrossAttention)]
        return [*self.encoder, *crosses, *self.decoder]

    def _within(self, lengths: list[int], table: RelativeBias) -> Attend:
        bias = table.square(max(lengths))
        return partial(within_texts, lengths=lengths, bias=bias, dropout=self._dropout_rate)

    def _advance(self, cache: BeamCache) -> list[Attend]:
        cache.advance()
        by_slot = self.decoder_bias(cache.positions - (cache.length - 1)).mT  # (B, A, slots)
        bias = torch.where(cache.visible[:, None], by_slot[:, :, None], -math.inf).contiguous()
        layers = range(len(self.decoder))
        return [partial(within_beams, cache=cache, layer=layer, bias=bias) for layer in layers]

    def _decode(
        self, tokens: Tensor, attends: list[Attend], memory: SourceCache, counts: list[int]
    ) -> Tensor:
        x = self.dropout(self.embedding(tokens))  # (N, H)
        for block, attend, sources in zip(self.decoder, attends, memory.layers, strict=True):
            read = partial(to_sources, sources=sources, counts=counts, dropout=self._dropout_rate)
            x = block(x, attend, read)
        return x

    def _logits(self, x: Tensor) -> Tensor:
        return self.head(self.dropout(self.decoder_norm(x)) * self.output_scale)

    @property
    def _dropout_rate(self) -> float:
        return self.dropout.p * self.training

    def _refuse_fp16(self, device: torch.device) -> None:
        mixed = torch.is_autocast_enabled(device.type)
        dtype = torch.get_autocast_dtype(device.type) if mixed else self.embedding.weight.dtype
        if dtype == torch.float16:
            raise InputError(
                "T5's activations outgrow float16, which would turn its results into NaN: "
                "use a bf16 or 32-bit precision."
            )

"""T5 (Raffel et al., 2020), with the gated feed-forward of T5 1.1 and Flan-T5 (Shazeer, 2020).

The layers work on N rows, one for each token. On a CPU these are the real tokens alone, and
attention goes text by text. On a GPU they include the padding, and attention is one call.
Queries, keys and values come from one projection, as do a gate and its value. In the search, the
beams of a text share its source's keys and values, and reordering them copies none (nn/caches.py).
On a CPU, the linear layers run on oneDNN, with their weights packed once (nn/linear.py).
B is the number of texts, K of beams, S a source's length, H the width, A the heads, D their size.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqlab.contracts import is_padded
from seqlab.errors import InputError, require_positive
from seqlab.nn.caches import BeamCache, SourceCache
from seqlab.nn.host import real_rows
from seqlab.nn.linear import Linear
from seqlab.nn.padded import PaddedBeamCache, PaddedSources, as_bias, to_padded_sources, within_rows
from seqlab.nn.sequences import rounded_up, to_grid
from seqlab.nn.unpadded import laid_out, to_sources, within_beams, within_texts
from seqlab.ranges import NonNegativeFloat, NonNegativeInt, PositiveInt, Probability

Attend = Callable[[Tensor], Tensor]  # an attention function, with all but the projections bound
Sources = SourceCache | PaddedSources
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
        # T5 does not divide its scores by sqrt(D). The queries start out smaller instead.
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
        return [laid_out(text.permute(1, 2, 0, 3)) for text in kv.split(lengths)]

    def project_padded(self, encoded: Tensor, texts: int) -> Tensor:
        """All sources' keys and values (B, 2, A, S, D)."""
        kv = self.kv(encoded)
        return kv.view(texts, len(kv) // texts, 2, self.heads, -1).permute(0, 2, 3, 1, 4)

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
    padded: bool | None = None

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
        memory = self.encode(source, source_mask)
        if isinstance(memory, PaddedSources):
            x = self._decode_rows(rounded_up(previous), memory)
            return self._logits(real_rows(x[:, : previous.size(1)], target_mask))
        lengths = target_mask.sum(dim=1).tolist()
        attends = [self._within(lengths, self.decoder_bias)] * len(self.decoder)
        return self._logits(self._decode(previous[target_mask], attends, memory, lengths))

    def encode(self, source: Tensor, mask: Tensor) -> Sources:
        dtype = self._compute_dtype(source.device)
        crosses = [m for m in self.decoder.modules() if isinstance(m, CrossAttention)]
        if is_padded(self, source):
            padding = as_bias(rounded_up(mask), dtype)
            x = self._encode_rows(rounded_up(source), padding)
            return PaddedSources([c.project_padded(x, len(source)) for c in crosses], padding)

        bias = self.encoder_bias.square(source.size(1))
        rows = len(source) if self.training else max(ENCODER_CHUNK // source.size(1), 1)
        memory = SourceCache([[] for _ in crosses])
        for ids, real in zip(source.split(rows), mask.split(rows), strict=True):
            lengths = real.sum(dim=1).tolist()
            attend = partial(within_texts, lengths=lengths, bias=bias, dropout=self._dropout_rate)
            x = self._encode(ids[real], attend)
            for texts, cross in zip(memory.layers, crosses, strict=True):
                texts += cross.project(x, lengths)
        return memory

    def token_states(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        dtype = self._compute_dtype(ids.device)
        rows, mask = to_grid(torch.arange(len(ids), device=ids.device), lengths)
        if is_padded(self, ids):
            x = self._encode_rows(rounded_up(ids[rows]), as_bias(rounded_up(mask), dtype))
            return x.unflatten(0, (len(mask), -1))[:, : mask.size(1)], mask
        return self._encode(ids, self._within(lengths.tolist(), self.encoder_bias))[rows], mask

    def init_state(self, memory: Sources, num_beams: int, max_length: int) -> BeamCache:
        kind = PaddedBeamCache if isinstance(memory, PaddedSources) else BeamCache
        return kind.empty(memory, num_beams)

    def step(self, tokens: Tensor, memory: Sources, state: BeamCache) -> tuple[Tensor, BeamCache]:
        texts, beams, length = tokens.shape
        if length == 1:
            x = self._decode(tokens.flatten(), self._advance(state), memory, [beams] * texts)
        elif isinstance(memory, PaddedSources):  # use_cache=false gives whole prefixes
            x = self._decode_rows(tokens.flatten(0, 1), memory)[:, -1]
        else:
            attends = [self._within([length] * (texts * beams), self.decoder_bias)]
            counts = [beams * length] * texts
            x = self._decode(tokens.flatten(), attends * len(self.decoder), memory, counts)
            x = x[length - 1 :: length]
        return self._logits(x).unflatten(0, (texts, beams)), state

    def shard_units(self) -> list[nn.Module]:
        """`encode` calls each `kv` from outside its block."""
        crosses = [m.kv for m in self.decoder.modules() if isinstance(m, CrossAttention)]
        return [*self.encoder, *crosses, *self.decoder]

    def _encode(self, ids: Tensor, attend: Attend) -> Tensor:
        x = self.dropout(self.embedding(ids))  # (N, H)
        for block in self.encoder:
            x = block(x, attend)
        return self.dropout(self.encoder_norm(x))

    def _decode(
        self, tokens: Tensor, attends: list[Attend], memory: Sources, counts: list[int]
    ) -> Tensor:
        """Without padding, `counts` says how many of the rows read each source."""
        read: Callable[..., Tensor] = partial(to_sources, counts=counts)
        if isinstance(memory, PaddedSources):
            read = partial(to_padded_sources, bias=memory.bias)
        x = self.dropout(self.embedding(tokens))  # (N, H)
        for block, attend, sources in zip(self.decoder, attends, memory.layers, strict=True):
            x = block(x, attend, partial(read, sources=sources, dropout=self._dropout_rate))
        return x

    def _encode_rows(self, ids: Tensor, padding: Tensor) -> Tensor:
        """(B * S, H), for padded `ids` (B, S)."""
        bias = self.encoder_bias.square(ids.size(1)).to(padding.dtype) + padding
        attend = partial(within_rows, bias=bias, dropout=self._dropout_rate)
        return self._encode(ids.flatten(), attend)

    def _decode_rows(self, tokens: Tensor, memory: PaddedSources) -> Tensor:
        """(rows, T, H). No token sees a later one, so padding on the right needs no mask."""
        bias = self.decoder_bias.square(tokens.size(1)).to(memory.bias.dtype)[None]
        attends: list[Attend] = [partial(within_rows, bias=bias, dropout=self._dropout_rate)]
        x = self._decode(tokens.flatten(), attends * len(self.decoder), memory, [])
        return x.unflatten(0, tokens.shape)

    def _within(self, lengths: list[int], table: RelativeBias) -> Attend:
        bias = table.square(max(lengths))
        return partial(within_texts, lengths=lengths, bias=bias, dropout=self._dropout_rate)

    def _advance(self, cache: BeamCache) -> list[Attend]:
        cache.advance()
        by_slot = self.decoder_bias(cache.positions - (cache.length - 1)).mT  # (B, A, slots)
        bias = torch.where(cache.visible[:, None], by_slot[:, :, None], -math.inf).contiguous()
        layers = range(len(self.decoder))
        return [partial(within_beams, cache=cache, layer=layer, bias=bias) for layer in layers]

    def _logits(self, x: Tensor) -> Tensor:
        return self.head(self.dropout(self.decoder_norm(x)) * self.output_scale)

    @property
    def _dropout_rate(self) -> float:
        return self.dropout.p * self.training

    def _compute_dtype(self, device: torch.device) -> torch.dtype:
        mixed = device.type != "meta" and torch.is_autocast_enabled(device.type)
        dtype = torch.get_autocast_dtype(device.type) if mixed else self.embedding.weight.dtype
        if dtype == torch.float16:
            raise InputError(
                "T5's activations outgrow float16, which would turn its results into NaN: "
                "use a bf16 or 32-bit precision."
            )
        return dtype

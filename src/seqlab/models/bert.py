"""BERT (Devlin et al., 2019), with absolute positions or relative ones (Shaw et al., 2018).

On a CPU only attention sees padding: every other layer works on the N real tokens of a batch. On a
GPU the padding stays among the N rows. The last block computes only the positions that a head
reads. B is the number of texts, S their padded length, Q the positions asked for in each, H the
width, A the heads and D their size.

Attention is fused, unless it has relative positions, or dropout on a CPU. `nn/packing.py`,
`nn/dropout.py` and `nn/cross_entropy.py` have the other savings.
"""

import math
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqlab.contracts import is_padded
from seqlab.errors import InputError, require_positive
from seqlab.nn.dropout import Dropout
from seqlab.nn.linear import TunedLinear
from seqlab.nn.mixed import fused_attention
from seqlab.nn.packing import Packing
from seqlab.nn.recompute import recompute
from seqlab.nn.sequences import rounded_up, segments_of, to_grid
from seqlab.ranges import NonNegativeFloat, PositiveInt, Probability

PRESETS = {
    "tiny": {"num_layers": 2, "width": 128, "num_heads": 2, "feed_forward_size": 512},
    "mini": {"num_layers": 4, "width": 256, "num_heads": 4, "feed_forward_size": 1024},
    "base": {"num_layers": 12, "width": 768, "num_heads": 12, "feed_forward_size": 3072},
    "large": {"num_layers": 24, "width": 1024, "num_heads": 16, "feed_forward_size": 4096},
}
INIT_STD = 0.02


class Layout(NamedTuple):
    """Which positions a block computes, and which it reads."""

    queries: Packing
    keys: Packing
    visible: Tensor  # (B, 1, 1, S), false on padding
    offsets: Tensor | None  # (B or 1, 1, Q, S): each pair's row in the table of relative positions
    picked: Tensor | None = None  # the queries' rows among the N, unless they are all


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, max_distance: int | None, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (TunedLinear(width, width) for _ in range(4))
        self.relative = nn.Embedding(2 * max_distance + 1, width // heads) if max_distance else None
        self.dropout = Dropout(dropout)

    def forward(self, asking: Tensor, x: Tensor, layout: Layout) -> Tensor:
        q = self._split(self.query(asking), layout.queries)  # (B, A, Q, D)
        k, v = (self._split(project(x), layout.keys) for project in (self.key, self.value))
        rate = self.dropout.p * self.training
        # The fused kernel supports no relative positions, and on a CPU no dropout.
        if self.relative is None and not (rate and x.is_cpu):
            mixed = fused_attention(q, k, v, layout.visible, rate)
        else:
            mixed = self._step_by_step(q, k, v, layout)
        return self.out(layout.queries.pack(mixed.transpose(1, 2)).flatten(1))

    def _split(self, x: Tensor, packing: Packing) -> Tensor:
        return packing.pad(x).unflatten(2, (self.heads, -1)).transpose(1, 2)

    def _step_by_step(self, q: Tensor, k: Tensor, v: Tensor, layout: Layout) -> Tensor:
        """Scores q_i · (k_j + r_ij) / sqrt(D), and outputs sum_j p_ij (v_j + r_ij).

        No (Q, S, D) tensor of r is made: q meets each row of the table once, and the weights that
        share a row are summed first.
        """
        q = q * q.size(-1) ** -0.5
        scores = q @ k.mT  # (B, A, Q, S)
        scores += torch.where(layout.visible, 0.0, -torch.inf)
        if self.relative is None or layout.offsets is None:
            return self.dropout(scores.softmax(dim=-1)) @ v
        table, offsets = self.relative.weight, layout.offsets.expand_as(scores)
        by_offset = q @ table.T  # (B, A, Q, rows of the table)
        weights = self.dropout((scores + by_offset.gather(-1, offsets)).softmax(dim=-1))
        summed = weights.new_zeros(by_offset.shape).scatter_add(-1, offsets, weights)
        return weights @ v + summed @ table


class Block(nn.Module):
    def __init__(
        self, attention: SelfAttention, width: int, inner: int, eps: float, dropout: float
    ) -> None:
        super().__init__()
        self.attention, self.attention_norm = attention, nn.LayerNorm(width, eps)
        self.up, self.down = TunedLinear(width, inner), TunedLinear(inner, width)
        self.output_norm = nn.LayerNorm(width, eps)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        asking = x if layout.picked is None else x.index_select(0, layout.picked)
        x = self.attention_norm(asking + self.dropout(self.attention(asking, x, layout)))
        return self.output_norm(x + self.dropout(self.down(F.gelu(self.up(x)))))


class Bert(nn.Module):
    """The encoder, which the models below extend with heads. A size of None is the preset's."""

    padded: bool | None = None

    def __init__(
        self,
        vocab_size: int,
        preset: Literal["tiny", "mini", "base", "large"] = "base",
        num_layers: int | None = None,
        width: int | None = None,
        num_heads: int | None = None,
        feed_forward_size: int | None = None,
        positions: Literal["absolute", "relative"] = "absolute",
        local_init: bool = False,
        max_positions: int = 512,
        max_distance: int = 16,
        num_segments: PositiveInt = 2,
        norm_eps: NonNegativeFloat = 1e-12,
        dropout: Probability = 0.1,
        attention_dropout: Probability = 0.1,
        checkpoint_activations: bool = False,
    ) -> None:
        super().__init__()
        sizes = with_preset(
            preset,
            num_layers=num_layers,
            width=width,
            num_heads=num_heads,
            feed_forward_size=feed_forward_size,
        )
        require_positive(**sizes, max_positions=max_positions, max_distance=max_distance)
        layers, width, heads, inner = sizes.values()
        if width % heads:
            raise InputError(
                f"{heads} heads do not divide the width {width}: change width or num_heads."
            )
        self.width, self.norm_eps, self.max_positions = width, norm_eps, max_positions
        self.max_distance = max_distance if positions == "relative" else None

        def block() -> Block:
            attention = SelfAttention(width, heads, self.max_distance, attention_dropout)
            return Block(attention, width, inner, norm_eps, dropout)

        self.tokens = nn.Embedding(vocab_size, width)
        self.segments = nn.Embedding(num_segments, width)
        self.positions = nn.Embedding(max_positions, width) if positions == "absolute" else None
        self.embedding_norm = nn.LayerNorm(width, norm_eps)
        self.dropout = Dropout(dropout)
        self.blocks = nn.ModuleList(block() for _ in range(layers))
        if checkpoint_activations:
            recompute(self.blocks)
        self.apply(_initialise)
        if self.positions is not None and local_init:
            _start_local(self.positions, self.blocks)

    def encode(
        self, ids: Tensor, mask: Tensor, segments: Tensor, positions: Tensor, wanted: Tensor
    ) -> Tensor:
        """States (B, Q, H) at `positions` (B, Q), and zeros where they are not `wanted` (B, Q).

        `ids`, `mask` and `segments` are (B, S).
        """
        if padded := is_padded(self, ids):
            room = max(self.max_positions, ids.size(1))
            ids, mask, segments = (rounded_up(x)[:, :room] for x in (ids, mask, segments))
            mask = F.pad(mask[:, 1:], (1, 0), value=True)  # or an empty text would give NaN
        tokens, asked = Packing(mask, padded), Packing(wanted, padded)
        columns = torch.arange(ids.size(1), device=ids.device)
        x = self.tokens(tokens.pack(ids)) + self.segments(tokens.pack(segments))  # (N, H)
        if self.positions is not None:
            x = x + self.positions(tokens.pack(columns.expand_as(ids)))
        x = self.dropout(self.embedding_norm(x))

        visible = mask[:, None, None]
        picked = asked.pack(tokens.pad(torch.arange(len(x), device=x.device)).gather(1, positions))
        whole = Layout(tokens, tokens, visible, self._offsets(columns[None], columns))
        last = Layout(asked, tokens, visible, self._offsets(positions, columns), picked)
        for block in self.blocks:
            x = block(x, last if block is self.blocks[-1] else whole)
        return asked.pad(x) * wanted[..., None] if padded else asked.pad(x)

    def token_states(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        ids, mask = to_grid(ids, lengths)
        positions = torch.arange(ids.size(1), device=ids.device).expand_as(ids)
        return self.encode(ids, mask, self._segments(ids), positions, mask), mask

    def _segments(self, ids: Tensor) -> Tensor:
        has_two = self.segments.num_embeddings > 1
        return segments_of(ids, getattr(self, "separator_id", None) if has_two else None)

    def shard_units(self) -> list[nn.Module]:
        return list(self.blocks)

    def _offsets(self, queries: Tensor, keys: Tensor) -> Tensor | None:
        if (limit := self.max_distance) is None:
            return None
        return (keys - queries[:, None, :, None]).clamp(-limit, limit) + limit


class BertPretrainer(Bert):
    """With the masked-LM head and, if asked, the next-sentence head."""

    def __init__(self, next_sentence: bool = True, **options: Any) -> None:
        super().__init__(**options)
        if next_sentence and self.segments.num_embeddings < 2:
            raise InputError(
                "A pair needs num_segments=2: raise it, or set task.next_sentence=false."
            )
        self.transform = _dense(self.width, self.width)
        self.transform_norm = nn.LayerNorm(self.width, self.norm_eps)
        self.token_bias = nn.Parameter(torch.zeros(self.tokens.num_embeddings))
        # Left out when it is off: DDP refuses parameters that get no gradient.
        self.pooler = _dense(self.width, self.width) if next_sentence else None
        self.next_sentence = _dense(self.width, 2) if next_sentence else None

    def forward(
        self, ids: Tensor, mask: Tensor, segments: Tensor, positions: Tensor, wanted: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """Logits for the M `wanted` positions (M, vocabulary), and for the next sentence (B, 2)."""
        with_first = F.pad(positions, (1, 0)), F.pad(wanted, (1, 0), value=True)
        states = self.encode(ids, mask, segments, *with_first)
        x = self.transform_norm(F.gelu(self.transform(Packing(wanted).pack(states[:, 1:]))))
        token_logits = F.linear(x, self.tokens.weight, self.token_bias)
        if self.pooler is None or self.next_sentence is None:
            return token_logits, None
        return token_logits, self.next_sentence(self.pooler(states[:, 0]).tanh())


class BertClassifier(Bert):
    """Reads the first position, where the tokenizer puts [CLS]."""

    label_head = ("classifier.",)
    separator_id: int | None = None  # set when it reads pairs

    def __init__(self, num_classes: int, **options: Any) -> None:
        super().__init__(**options)
        self.pooler = _dense(self.width, self.width)
        self.classifier = _dense(self.width, num_classes)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        ids, mask = to_grid(ids, lengths)
        segments = self._segments(ids)
        first = self.encode(ids, mask, segments, torch.zeros_like(ids[:, :1]), mask[:, :1])[:, 0]
        return self.classifier(self.dropout(self.pooler(first).tanh()))  # (B, classes)


def with_preset(preset: str, **given: Any) -> dict[str, int]:
    """The preset's sizes, apart from those that are given."""
    sizes = PRESETS[preset]
    return {name: sizes[name] if given.get(name) is None else given[name] for name in sizes}


def _dense(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs).apply(_initialise)


@torch.no_grad()
def _start_local(positions: nn.Embedding, blocks: nn.Module) -> None:
    """Have attention start out looking nearby, which otherwise takes thousands of steps to learn.

    Sinusoids make neighbouring positions alike, and equal queries and keys favour what is alike.
    """
    count, width = positions.weight.shape
    frequencies = math.pi / 2 * (count / 2) ** -torch.linspace(0, 1, -(-width // 2))
    angles = torch.arange(count)[:, None] * frequencies
    positions.weight.copy_(2 * INIT_STD * torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width])
    for module in blocks.modules():
        if isinstance(module, SelfAttention):
            # Scores grow with the width and the square of this gain, which is 4 at width 128.
            module.key.weight.copy_(module.query.weight.mul_(4 * (128 / width) ** 0.5))


@torch.no_grad()
def _initialise(module: nn.Module) -> None:
    """A normal truncated at two deviations. Its inverse CDF is quicker than `trunc_normal_`."""
    if isinstance(module, nn.Linear | nn.Embedding):
        bound = math.erf(2 / math.sqrt(2))
        nn.init.uniform_(module.weight, -bound, bound).erfinv_().mul_(INIT_STD * math.sqrt(2))
    if isinstance(module, nn.Linear):
        nn.init.zeros_(module.bias)

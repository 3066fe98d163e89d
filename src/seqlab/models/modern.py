"""An encoder on the block of `nn/blocks.py`, with heads for masked tokens, classes and tags.

Every token sees all others. Queries and keys are normalised, the feed-forward layer has a squared
ReLU, and there are no position or segment embeddings. B is the number of texts, S their padded
length, N the number of their real tokens and H the width.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqlab.contracts import is_padded
from seqlab.errors import InputError
from seqlab.nn.blocks import Activation, Block, head_size, rotations, start_as_identity
from seqlab.nn.dropout import Dropout
from seqlab.nn.host import on_host, real_rows
from seqlab.nn.packing import Packing
from seqlab.nn.sequences import rounded_up, to_grid
from seqlab.ranges import PositiveFloat, PositiveInt, Probability

NORM_EPS = 1e-6


class ModernEncoder(nn.Module):
    padded: bool | None = None

    def __init__(
        self,
        vocab_size: int,
        width: PositiveInt = 128,
        num_layers: PositiveInt = 2,
        num_heads: PositiveInt = 2,
        feed_forward_size: PositiveInt = 384,
        activation: Activation = "squared_relu",
        max_positions: PositiveInt = 512,
        rotary_base: PositiveFloat = 10_000.0,
        dropout: Probability = 0.0,
    ) -> None:
        super().__init__()
        self.width, self.head_size = width, head_size(width, num_heads)
        self.max_positions, self.rotary_base = max_positions, rotary_base
        self.embedding, self.dropout = nn.Embedding(vocab_size, width), Dropout(dropout)
        self.blocks = nn.ModuleList(
            Block(width, num_heads, feed_forward_size, NORM_EPS, dropout, activation, qk_norm=True)
            for _ in range(num_layers)
        )
        self.norm = nn.RMSNorm(width, NORM_EPS)
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        start_as_identity(self.blocks)

    def encode(self, ids: Tensor, mask: Tensor) -> Tensor:
        """States (B, S, H) for `ids` and `mask` (B, S), with zeros on the padding."""
        if is_padded(self, ids):
            # The first position stays visible, or an empty text would give NaN.
            visible = F.pad(rounded_up(mask)[:, 1:], (1, 0), value=True)[:, None, None]
            positions = torch.arange(visible.size(-1), device=ids.device)[None]
            states = self._states(rounded_up(ids), positions, visible)
            return states[:, : ids.size(1)] * mask[..., None]
        # All texts in one row (1, N), so that a CPU spends no work on padding.
        real, lengths = Packing(mask), on_host(mask).sum(axis=1).tolist()
        positions = real.pack(torch.arange(ids.size(1), device=ids.device).expand_as(ids))
        return real.pad(self._states(real.pack(ids)[None], positions[None], lengths)[0])

    def _states(self, ids: Tensor, positions: Tensor, visible: Tensor | list[int]) -> Tensor:
        x = self.dropout(self.embedding(ids) * self.width**0.5)
        rotation = rotations(positions, self.head_size, self.rotary_base)
        for block in self.blocks:
            x, _ = block(x, rotation, visible)
        return self.norm(x)

    def token_states(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        ids, mask = to_grid(ids, lengths)
        return self.encode(ids, mask), mask

    def shard_units(self) -> list[nn.Module]:
        return list(self.blocks)


class ModernPretrainer(ModernEncoder):
    """Predicts each masked token from its state, and all of a text's tokens from their mean."""

    def __init__(
        self, next_sentence: bool = False, bag_weight: float = 0.0, **options: Any
    ) -> None:
        super().__init__(**options)
        if next_sentence:
            raise InputError("This model has no next-sentence head: set task.next_sentence=false.")
        self.token_bias = nn.Parameter(torch.zeros(self.embedding.num_embeddings))
        self.transform = zero_linear(self.width, self.width)
        # Left out when it is off: DDP refuses parameters that get no gradient.
        self.bag_transform = zero_linear(self.width, self.width) if bag_weight else None
        self.predicts_bag = bool(bag_weight)

    def forward(
        self, ids: Tensor, mask: Tensor, segments: Tensor, positions: Tensor, wanted: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """Logits for the M `wanted` positions (M, vocabulary) and the texts (B, vocabulary)."""
        states = self.encode(ids, mask)
        token_logits = self._logits(self.transform(states_at(states, positions, wanted)))
        if self.bag_transform is None:
            return token_logits, None
        return token_logits, self._logits(self.bag_transform(mean_state(states, mask)))

    def _logits(self, x: Tensor) -> Tensor:
        return F.linear(x, self.embedding.weight, self.token_bias)


class ModernClassifier(ModernEncoder):
    """Reads the mean of all tokens' states."""

    label_head = ("classifier.",)

    def __init__(self, num_classes: int, **options: Any) -> None:
        super().__init__(**options)
        self.classifier = zero_linear(self.width, num_classes)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return self.classifier(mean_state(*self.token_states(ids, lengths)))  # (B, classes)


def mean_state(states: Tensor, mask: Tensor) -> Tensor:
    """From (B, S, H), with zeros on the padding, to (B, H)."""
    return states.sum(dim=1) / mask.sum(dim=1, keepdim=True).clamp(min=1)


def states_at(states: Tensor, positions: Tensor, wanted: Tensor) -> Tensor:
    """From (B, S, H) to (M, H), for the M of `positions` (B, P) that are `wanted` (B, P)."""
    starts = torch.arange(len(states), device=states.device)[:, None] * states.size(1)
    return states.flatten(0, 1).index_select(0, real_rows(starts + positions, wanted))


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """A head that starts at zero sends no noise back into the encoder in its first steps."""
    layer = nn.Linear(inputs, outputs)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer

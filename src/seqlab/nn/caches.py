"""What a Transformer decoder remembers during a search, laid out so that little is copied.

B is the number of texts, K of beams, S a source's length, A the heads and D their size.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

GROWTH = 16  # slots that are added at a time, beyond the need


@dataclass(frozen=True)
class SourceCache:
    """The sources' keys and values. Each text has its own tensors, so none is padded or moved."""

    layers: list[list[Tensor]]  # [layer][text] (2, A, S, D)

    def keep_texts(self, rows: Tensor) -> Self:
        kept = rows.tolist()
        return replace(self, layers=[[texts[row] for row in kept] for texts in self.layers])


@dataclass
class BeamCache:
    """The keys and values of the tokens so far, stored once for all the beams of a text.

    Beams share most of their past. So each token takes a slot in its text's store, and each beam
    marks the slots that it descends from. Reordering the beams moves those marks alone, and a slot
    that no beam marks any more is used again.
    """

    layers: list[Tensor]  # [layer] (B, 2, A, slots, D)
    visible: Tensor  # (B, K, slots)
    positions: Tensor  # (B, slots), of the token in each slot
    newest: Tensor  # (B, K), the slot of each beam's last token
    length: int = 0

    @classmethod
    def empty(cls, source: Any, num_beams: int) -> Self:
        """`source` is a `SourceCache`, or its padded form."""
        texts, like = len(source.layers[0]), source.layers[0][0]
        _, heads, _, size = like.shape
        return cls(
            [like.new_zeros(texts, 2, heads, 0, size) for _ in source.layers],
            visible=like.new_zeros(texts, num_beams, 0, dtype=torch.bool),
            positions=like.new_zeros(texts, 0, dtype=torch.long),
            newest=like.new_zeros(texts, num_beams, dtype=torch.long),
        )

    def advance(self) -> None:
        """Give each beam a free slot for its next token."""
        num_beams = self.visible.size(1)
        fewest_free = int((~self.visible.any(dim=1)).sum(dim=1).min())
        if fewest_free < num_beams:
            self._grow(num_beams - fewest_free + GROWTH)
        self._take(self.visible.any(dim=1).argsort(dim=1, stable=True)[:, :num_beams])

    def _take(self, slots: Tensor) -> None:
        self.newest = slots
        self.visible.scatter_(2, self.newest[..., None], True)
        self.positions.scatter_(1, self.newest, self.length)
        self.length += 1

    def store(self, layer: int, keys_values: Tensor) -> tuple[Tensor, Tensor]:
        """Write the new tokens' (B, K, 2, A, D); return all keys and values (B, A, slots, D)."""
        stored = self.layers[layer]
        texts = torch.arange(len(stored), device=stored.device)[:, None]
        stored[texts, :, :, self.newest] = keys_values
        return stored[:, 0], stored[:, 1]

    def follow_beams(self, parents: Tensor) -> Self:
        self.visible = self.visible.take_along_dim(parents[..., None], dim=1)
        return self

    def keep_texts(self, rows: Tensor) -> Self:
        for layer, stored in enumerate(self.layers):  # one at a time, so memory never doubles
            self.layers[layer] = stored.index_select(0, rows)
        self.visible, self.positions = self.visible[rows], self.positions[rows]
        return self

    def _grow(self, slots: int) -> None:
        for layer, stored in enumerate(self.layers):
            self.layers[layer] = F.pad(stored, (0, 0, 0, slots))
        self.visible = F.pad(self.visible, (0, slots))
        self.positions = F.pad(self.positions, (0, slots))

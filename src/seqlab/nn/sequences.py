"""The tensor layouts for sequences of unequal length."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from seqlab.nn.host import on_host, to_device, uncompiled

Ids = Sequence[int] | Tensor
MULTIPLE = 16  # of a padded length on a GPU


def concatenate(sequences: Sequence[Ids]) -> tuple[Tensor, Tensor]:
    """All ids concatenated (N,), and each sequence's length (B,)."""
    ids = torch.cat([torch.as_tensor(sequence, dtype=torch.long) for sequence in sequences])
    return ids, torch.tensor([len(sequence) for sequence in sequences])


def pad(sequences: Sequence[Ids]) -> tuple[Tensor, Tensor]:
    """Ids padded on the right with zeros (B, S), and the mask of the real ones (B, S)."""
    return to_grid(*concatenate(sequences))


def to_grid(ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """From the layout of `concatenate` to that of `pad`."""
    mask = _mask_of(lengths)
    return ids.new_zeros(mask.shape).masked_scatter(mask, ids), mask


@uncompiled
def _mask_of(lengths: Tensor) -> Tensor:
    known = on_host(lengths)
    return to_device(torch.arange(known.max()) < torch.tensor(known)[:, None], lengths.device)


def rounded_up(grid: Tensor) -> Tensor:
    """`grid` (B, S) with more padding, so that few shapes occur and kernels' plans are reused."""
    return F.pad(grid, (0, -grid.size(1) % MULTIPLE))


def segments_of(ids: Tensor, separator_id: int | None) -> Tensor:
    """For ids (B, S): 1 after each row's first separator, and 0 up to it or without one."""
    if separator_id is None:
        return torch.zeros_like(ids)
    found = (ids == separator_id).long()
    return (found.cumsum(dim=1) - found).clamp(max=1)


class WordWindows(NamedTuple):
    """W stretches of text, with M words together. A short sentence is one window."""

    ids: Tensor  # (N,), all windows' tokens concatenated, with the special ones
    lengths: Tensor  # (W,), the tokens of each window
    counts: Tensor  # (W,), its words
    starts: Tensor  # (M,), the place of each word's first token within its window
    sizes: Tensor  # (M,), its tokens
    letters: Tensor  # (M, 20), its UTF-8 bytes, padded with zeros

    def word_ids(self) -> Tensor:
        """`ids` without the special tokens, so that `sizes` divides them into words."""
        firsts = self.starts + (self.lengths.cumsum(0) - self.lengths).repeat_interleave(
            self.counts, output_size=len(self.starts)
        )
        skipped = (firsts - (self.sizes.cumsum(0) - self.sizes)).repeat_interleave(
            self.sizes, output_size=int(on_host(self.sizes).sum())
        )
        return self.ids[skipped + torch.arange(len(skipped), device=skipped.device)]

    def split(self, size: int) -> list["WordWindows"]:
        """Into parts of `size` windows."""
        if len(self.lengths) <= size:
            return [self]
        lengths, counts = self.lengths.split(size), self.counts.split(size)
        tokens, words = ([int(x.sum()) for x in parts] for parts in (lengths, counts))
        by_word = (x.split(words) for x in (self.starts, self.sizes, self.letters))
        return list(map(WordWindows, self.ids.split(tokens), lengths, counts, *by_word))

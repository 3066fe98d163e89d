"""The two tensor layouts for sequences of unequal length."""

from collections.abc import Sequence

import torch
from torch import Tensor

Ids = Sequence[int] | Tensor


def concatenate(sequences: Sequence[Ids]) -> tuple[Tensor, Tensor]:
    """All ids concatenated (N,), and each sequence's length (B,)."""
    ids = torch.cat([torch.as_tensor(sequence, dtype=torch.long) for sequence in sequences])
    return ids, torch.tensor([len(sequence) for sequence in sequences])


def pad(sequences: Sequence[Ids]) -> tuple[Tensor, Tensor]:
    """Ids padded on the right with zeros (B, S), and the mask of the real ones (B, S)."""
    return to_grid(*concatenate(sequences))


def to_grid(ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """From the layout of `concatenate` to that of `pad`."""
    mask = torch.arange(int(lengths.max()), device=ids.device) < lengths[:, None]
    return ids.new_zeros(mask.shape).masked_scatter(mask, ids), mask


def segments_of(ids: Tensor, separator_id: int | None) -> Tensor:
    """For ids (B, S): 1 after each row's first separator, and 0 up to it or without one."""
    if separator_id is None:
        return torch.zeros_like(ids)
    found = (ids == separator_id).long()
    return (found.cumsum(dim=1) - found).clamp(max=1)

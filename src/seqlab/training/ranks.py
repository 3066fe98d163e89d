"""What processes tell each other. With one process, all of this is free."""

from typing import Any

import torch
from lightning import Trainer
from torch import Tensor


def gather(trainer: Trainer, value: Any) -> list[Any]:
    """Each rank's `value`, on every rank."""
    return from_all_ranks(value) if trainer.world_size > 1 else [value]


def from_all_ranks(value: Any) -> list[Any]:
    """The same, where there is no Trainer to ask."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return [value]
    values = [value] * torch.distributed.get_world_size()
    with torch.inference_mode(False):  # gloo fills its buffers from another thread
        torch.distributed.all_gather_object(values, value)
    return values


def highest(trainer: Trainer, value: int) -> int:
    if trainer.world_size == 1:
        return value
    with torch.inference_mode(False):
        local = torch.tensor(value, device=trainer.strategy.root_device)
        return int(trainer.strategy.reduce(local, reduce_op="max"))


def whole(tensor: Tensor) -> Tensor:
    """A sharded tensor in one piece. Every rank has to ask."""
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor

"""Weigh each batch by its share of an optimizer step, across accumulation and across ranks.

A mean of the batches' means would count a token in a short batch for more than one in a long batch.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from lightning import Trainer

Counts = dict[str, float]


class Turn(NamedTuple):
    """A training batch, as the loader hands it to the task."""

    batch: Any
    is_filler: bool  # a repeat, which only keeps this rank in step with the others
    window: list[Any] | None  # with a step's first batch: all of this rank's that count towards it


class Window:
    """The batches of one optimizer step. `count` says what a batch holds of each kind."""

    def __init__(self) -> None:
        self.totals: Counts = {}  # over all ranks
        self.weights: Counts = {}  # of the present batch

    def enter(self, turn: Turn, count: Callable[[Any], Counts], trainer: Trainer) -> None:
        own = count(turn.batch)
        if turn.window is not None:
            found = [own if batch is turn.batch else count(batch) for batch in turn.window]
            totals = [sum(counts[name] for counts in found) for name in own]
            if trainer.world_size > 1:
                local = torch.tensor(totals, dtype=torch.float, device=trainer.strategy.root_device)
                totals = trainer.strategy.reduce(local, reduce_op="sum").tolist()
            self.totals = dict(zip(own, totals, strict=True))
        # Lightning divides by the one, even in an epoch's short last window, and DDP by the other.
        scale = 0 if turn.is_filler else trainer.accumulate_grad_batches * trainer.world_size
        self.weights = {name: scale * x / (self.totals[name] or 1) for name, x in own.items()}

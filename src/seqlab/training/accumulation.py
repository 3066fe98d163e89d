"""Weigh each batch by its share of an optimizer step, across accumulation and across ranks.

A mean of the batches' means would count a token in a short batch for more than one in a long batch.
"""

from collections.abc import Callable
from operator import is_
from typing import Any, NamedTuple

import torch
from lightning import Trainer

from seqlab.contracts import Units


class MicroBatch(NamedTuple):
    """A training batch, as the loader hands it to the task."""

    batch: Any
    is_filler: bool  # a repeat with weight 0, so that this rank takes as many steps as the others
    window: list[Any] | None  # only with a step's first batch: all of this rank's in that step

    def changed(self, change: Callable[[Any], Any]) -> "MicroBatch":
        """With `change` applied to the batch, and to those that count the step's units."""
        window = self.window and [change(batch) for batch in self.window]
        return MicroBatch(change(self.batch), self.is_filler, window)


class AccumulationStep:
    """The batches of one optimizer step."""

    def __init__(self) -> None:
        self.units: Units | None = None  # of the present batch; None with a loader from elsewhere
        self.is_filler = False  # whether the present batch is a repeat with weight 0
        self.totals: Units = {}  # of the whole step, over all ranks
        self.weights: Units = {}  # for each unit, the factor on the present batch's mean
        self._with_samples: list[Any] = []  # this step's batches that are still to come

    def with_samples(self, turn: MicroBatch, add: Callable[[Any, int], Any]) -> MicroBatch:
        """`add` gets all batches of a step, each with its number, before the first is counted."""
        if turn.window is not None:
            window = [add(batch, number) for number, batch in enumerate(turn.window)]
            is_unchanged = all(map(is_, window, turn.window))
            self._with_samples = [] if is_unchanged else [*window]
            turn = turn._replace(window=window)
        if turn.is_filler:
            return turn._replace(batch=add(turn.batch, -1))
        return turn._replace(batch=self._with_samples.pop(0)) if self._with_samples else turn

    def enter(self, turn: MicroBatch, count: Callable[[Any], Units], trainer: Trainer) -> None:
        """Set the weights for `turn`, the batch that comes next. `count` gives a batch's units."""
        self.units = own = count(turn.batch)
        self.is_filler = turn.is_filler
        if turn.window is not None:
            found = [own if batch is turn.batch else count(batch) for batch in turn.window]
            totals = [sum(float(units[name]) for units in found) for name in own]
            if trainer.world_size > 1:
                local = torch.tensor(totals, dtype=torch.float, device=trainer.strategy.root_device)
                totals = trainer.strategy.reduce(local, reduce_op="sum").tolist()
            self.totals = dict(zip(own, totals, strict=True))
        # Undo Lightning's 1/accumulation, which it applies to an epoch's short last step too, and
        # DDP's 1/world_size.
        scale = 0 if turn.is_filler else trainer.accumulate_grad_batches * trainer.world_size
        self.weights = {
            name: scale * float(x) / (self.totals[name] or 1) for name, x in own.items()
        }

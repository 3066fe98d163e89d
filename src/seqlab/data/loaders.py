"""DataLoaders that keep several ranks in step without counting any row twice."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import torch
from lightning import Trainer
from torch.utils.data import DataLoader

from seqlab.data.batching import Batches
from seqlab.training.accumulation import MicroBatch
from seqlab.training.signals import shield_worker, starting_workers


class Loader(DataLoader[Any]):
    """Yields None once this rank's part has run out, while other ranks have a batch left."""

    def __init__(
        self, rows: Any, batches: Batches, collate: Callable[..., Any], workers: int
    ) -> None:
        super().__init__(
            rows,
            batch_sampler=batches,
            collate_fn=collate,
            num_workers=workers,
            worker_init_fn=shield_worker,
            generator=torch.Generator(),  # or making an iterator would move dropout's stream
        )
        self.batches = batches

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return (None if is_filler else batch for batch, is_filler in self._with_filler_flags())

    def _with_filler_flags(self) -> Iterator[tuple[Any, bool]]:
        order = self.batches
        self.generator.manual_seed(hash((order.seed or 0, order.epoch, order.rank)))  # the workers'
        with starting_workers():
            batches = super().__iter__()
        for index, batch in enumerate(batches, order.first):
            yield batch, order.is_filler(index)


class TrainingLoader(Loader):
    """Reads one optimizer step ahead, so that the task can weigh each batch within it."""

    def __init__(self, trainer: Trainer, *args: Any) -> None:
        super().__init__(*args)
        self.trainer = trainer

    def __iter__(self) -> Iterator[MicroBatch]:  # type: ignore[override]
        index, batches = self.batches.first, self._with_filler_flags()
        while True:
            size = self.trainer.accumulate_grad_batches
            room = min(size - index % size, self.trainer.num_training_batches - index)
            if not (window := list(islice(batches, max(int(room), 0)))):
                return
            counted = [batch for batch, is_filler in window if not is_filler]
            for place, (batch, is_filler) in enumerate(window):
                yield MicroBatch(batch, is_filler, None if place else counted)
            index += len(window)

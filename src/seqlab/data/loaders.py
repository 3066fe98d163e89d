"""DataLoaders that keep several ranks in step without counting any row twice."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import datasets
import torch
from datasets.formatting import get_formatter
from lightning import Trainer
from torch.utils.data import DataLoader, Dataset, Sampler

from seqlab.data.batching import Batches
from seqlab.training import randomness
from seqlab.training.accumulation import MicroBatch
from seqlab.training.signals import shield_worker, starting_workers


class Loader(DataLoader[Any]):
    """Yields None once this rank's part has run out, while other ranks have a batch left."""

    def __init__(
        self,
        rows: Any,
        batches: Batches,
        collate: Callable[..., Any],
        workers: int,
        pin_memory: bool = False,
        persistent_workers: bool = False,
    ) -> None:
        persistent = persistent_workers and workers > 0
        if isinstance(rows, datasets.Dataset) and rows.format["type"] == "numpy":
            rows = _EncodedRows(rows)
        super().__init__(
            _SeededRows(rows) if persistent else rows,
            batch_sampler=_SeededBatches(batches) if persistent else batches,
            pin_memory=pin_memory,
            persistent_workers=persistent,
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


class _EncodedRows(Dataset[Any]):
    """Gives the rows that `datasets` gives, which would convert each row of a batch on its own."""

    def __init__(self, rows: datasets.Dataset) -> None:
        self.rows, self.as_arrow = rows, rows.with_format("arrow")
        self.formatter = get_formatter("numpy", features=rows.features)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]

    def __getitems__(self, indices: list[int]) -> list[dict[str, Any]]:
        columns = self.formatter.format_batch(self.as_arrow[indices].combine_chunks())
        return [{name: columns[name][i] for name in columns} for i in range(len(indices))]


class _SeededBatches(Sampler[Any]):
    """Persistent workers are seeded only once, so a collator's random numbers would differ after a
    resume. Each batch brings a seed of its own instead.
    """

    def __init__(self, batches: Batches) -> None:
        self.sampler = batches  # where Lightning looks for `set_epoch`

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[tuple[int, list[Any]]]:
        order = self.sampler
        for index, rows in enumerate(order, order.first):
            yield hash((order.seed or 0, order.epoch, order.rank, index)) % 2**63, rows


class _SeededRows(Dataset[Any]):
    def __init__(self, rows: Any) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]

    def __getitems__(self, batch: tuple[int, list[Any]]) -> Any:
        seed, indices = batch
        randomness.branch(seed, 0)
        at_once = getattr(self.rows, "__getitems__", None)
        return at_once(indices) if at_once else [self.rows[index] for index in indices]


class TrainingLoader(Loader):
    """Reads one optimizer step ahead, so that the task can weigh each batch within it."""

    def __init__(self, trainer: Trainer, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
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

"""Score a plain LightningModule as one process would, and note which rows it was scored on."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor, distributed, nn
from torch.utils.data import DistributedSampler
from xxhash import xxh3_64, xxh3_64_intdigest

from seqlab.outputs.files import read_json, write_json
from seqlab.training import lightning_internals as internals
from seqlab.training import randomness
from seqlab.training.ranks import gather
from seqlab.training.resume import find_metrics

_VALIDATION_ROWS = ".validation_rows.npy"  # a file, since ddp_spawn tests in another process


class ScoreAsOneProcess(Callback):
    """Under DDP, every rank scores all rows, in a default process group that holds only itself.

    Dividing the rows among the ranks would change the figures: the sampler repeats rows to fill up,
    a figure without `sync_dist` is that of one share, and a mean over batches depends on the
    batches. Alone in their group, `sync_dist`, torchmetrics and `all_gather` have nothing to add.

    It has to be the first callback, so that the others can reach all ranks between batches.
    """

    def __init__(self) -> None:
        self._own_group: Any = None
        self._whole_group: Any = None  # while the own one takes its place
        self._own_random: dict[str, Any] | None = None
        self._is_divided: bool | None = None  # by a loader that chooses each rank's rows itself

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        if trainer.world_size == 1:
            return
        self._own_group = self._own_group or distributed.new_subgroups(1)[0]
        self._is_divided = None
        _copy_metric_sums(module)
        internals.prepare_scoring_loaders_with(trainer, _with_all_rows)
        internals.before_scoring_loop(trainer, partial(self._share_random_state, trainer))
        internals.before_scoring_step(trainer, partial(self._leave_other_ranks, trainer))

    def _share_random_state(self, trainer: Trainer) -> None:
        """Or a random augmentation would give each rank, and its scheduler, another figure."""
        device = trainer.strategy.root_device
        self._own_random = randomness.capture(device)
        randomness.restore(gather(trainer, self._own_random)[0], device)

    def _leave_other_ranks(self, trainer: Trainer) -> None:
        if not self._is_divided:
            self._whole_group = distributed.group.WORLD
            distributed.group.WORLD = self._own_group
            internals.report_world_of_one(trainer, True)

    def _rejoin_other_ranks(self, trainer: Trainer) -> None:
        if self._whole_group is not None:
            distributed.group.WORLD, self._whole_group = self._whole_group, None
            internals.report_world_of_one(trainer, False)

    def _start_batch(self, trainer: Trainer, module: LightningModule, batch: Any) -> None:
        self._rejoin_other_ranks(trainer)
        if self._is_divided is None and trainer.world_size > 1:
            first, *others = gather(trainer, column_hashes(batch))
            self._is_divided = any(own != first for own in others)
        if self._is_divided:  # then only all ranks together have the figure
            vars(module)["log"] = partial(_log_synced, partial(type(module).log, module))

    def _end(self, trainer: Trainer, module: LightningModule) -> None:
        self._rejoin_other_ranks(trainer)
        vars(module).pop("log", None)
        if self._own_random is not None and not trainer.is_global_zero:
            randomness.restore(self._own_random, trainer.strategy.root_device)
        self._own_random = None

    def on_validation_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, *args: Any
    ) -> None:
        self._start_batch(trainer, module, batch)

    def on_test_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, *args: Any
    ) -> None:
        self._start_batch(trainer, module, batch)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._end(trainer, module)

    def on_test_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._end(trainer, module)

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        self._end(trainer, module)


def _with_all_rows(loader: Any) -> Any:
    """Lightning adds no DistributedSampler to it, and one that it has is set to a single rank."""
    batch_sampler = getattr(loader, "batch_sampler", None)
    for sampler in getattr(loader, "sampler", None), getattr(batch_sampler, "sampler", None):
        if isinstance(sampler, DistributedSampler):
            sampler.num_replicas, sampler.rank = 1, 0
            sampler.num_samples = sampler.total_size = len(sampler.dataset)  # type: ignore[arg-type]
    return loader


def _log_synced(log: Callable[..., None], *args: Any, **options: Any) -> None:
    log(*args, **options | {"sync_dist": True})


class ScoredRows(Callback):
    """Writes, for each split: its number of rows, and a digest of each column that varies.

    A column is a tensor, an array or a list of texts in a batch, such as its images or its labels.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.validation_rows = path, path.with_name(_VALIDATION_ROWS)
        self.columns: dict[int, list[int]] = {}
        self.rows: list[int] = []

    def _add(self, trainer: Trainer, batch: Any) -> None:
        if trainer.state.fn == "fit" or not trainer.is_global_zero:
            return
        columns = column_hashes(batch)
        for number, hashes in enumerate(columns):
            self.columns.setdefault(number, []).extend(hashes)
        # Of ragged columns, such as a graph's nodes and its label, the shortest counts the rows.
        size = min(map(len, columns), default=0)
        self.rows += map(hash, zip(*(x for x in columns if len(x) == size), strict=True))

    def _write(self, trainer: Trainer, split: str) -> None:
        if trainer.state.fn == "fit" or not trainer.is_global_zero:
            return
        varying = (x for x in self.columns.values() if len(set(x)) > 1)
        digests = [xxh3_64(np.array(x, dtype=np.uint64).tobytes()).hexdigest() for x in varying]
        distinct = np.unique(np.array(self.rows, dtype=np.int64))
        found = {"rows": len(self.rows), "distinct": len(distinct), "columns": digests}
        if split == "validation":
            np.save(self.validation_rows, distinct)
        elif self.validation_rows.exists():
            found["in_validation"] = int(np.isin(distinct, np.load(self.validation_rows)).sum())
        write_json(self.path, read_json(self.path) | {split: found})
        self.columns, self.rows = {}, []

    def clean_up(self, trainer: Trainer) -> None:
        if trainer.is_global_zero:
            self.validation_rows.unlink(missing_ok=True)

    def on_validation_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, *args: Any
    ) -> None:
        self._add(trainer, batch)

    def on_test_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, *args: Any
    ) -> None:
        self._add(trainer, batch)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._write(trainer, "validation")

    def on_test_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._write(trainer, "test")


def column_hashes(batch: Any) -> list[list[int]]:
    """For each column, a hash of each row. Zeros at a row's end are taken for padding."""
    return [[xxh3_64_intdigest(row.rstrip(b"\0")) for row in x] for x in _columns(batch)]


def _columns(node: Any) -> Iterator[list[bytes]]:
    if isinstance(node, torch.Tensor):
        if node.ndim and node.numel() and node.layout == torch.strided and not node.is_nested:
            rows = node.detach().reshape(len(node), -1).cpu()
            packed = rows.clone(memory_format=torch.contiguous_format).flatten().view(torch.uint8)
            yield [row.tobytes() for row in packed.numpy().reshape(len(node), -1)]
    elif isinstance(node, np.ndarray) and node.ndim and node.dtype != object:
        yield [row.tobytes() for row in node]
    elif isinstance(node, Mapping) or (is_dataclass(node) and hasattr(node, "__dict__")):
        for child in (node if isinstance(node, Mapping) else vars(node)).values():
            yield from _columns(child)
    elif isinstance(node, list | tuple):
        if node and all(isinstance(item, str | int | float) for item in node):
            yield [ascii(item).encode() for item in node]
        else:
            for child in node:
                yield from _columns(child)


def _copy_metric_sums(module: nn.Module) -> None:
    """The ranks that ddp_spawn starts share the memory of these, and would all add to one sum."""
    for metric in find_metrics(module).values():
        for key, state in metric.metric_state.items():
            if isinstance(state, Tensor):
                setattr(metric, key, state.clone())

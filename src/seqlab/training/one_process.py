"""Under DDP, validate and test a plain LightningModule as a single process would.

Dividing the rows among the ranks changes its figures: the sampler repeats rows to fill up, a figure
without `sync_dist` is that of one share, and a mean over batches depends on the batches. So every
rank scores all rows, and while it does, its default process group holds only itself. `sync_dist`,
torchmetrics and `all_gather` then have nothing to add to its own figures.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from lightning import Callback, LightningModule, Trainer
from torch import distributed
from torch.utils.data import DistributedSampler

from seqlab.training import lightning_internals as internals
from seqlab.training import own_state, randomness
from seqlab.training.ranks import gather
from seqlab.training.scored_rows import column_hashes


class ScoreAsOneProcess(Callback):
    """It has to be the first callback, so that the others can reach all ranks between batches."""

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
        own_state.copy_metric_sums(module)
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

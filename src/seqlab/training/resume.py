"""Bring the training loop back to where it was, so that a resumed run takes the very same steps.

Lightning's own counters depend on the hook in which a checkpoint was saved, and some lose or repeat
a batch. `Progress` keeps the position after the last optimizer step, and sets the counters from it.
A loader gets back to that position in one of two ways:

    SeekingProgress     ours starts at any batch of any epoch
    ReplayingProgress   any other gets its `state_dict` back or, without one, starts from the random
                        state of its epoch's beginning, and reads and skips the finished batches
"""

import logging
import math
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.utilities import move_data_to_device
from lightning_utilities import apply_to_collection
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torchmetrics import Metric

from seqlab.training import lightning_internals as internals
from seqlab.training import randomness
from seqlab.training.loggers import Csv, Wandb
from seqlab.training.ranks import gather

log = logging.getLogger(__name__)

KEY = "progress"

# The global random state, and those of the loaders, the user's own generators and the metrics.
Snapshot = dict[str, Any]


@dataclass(frozen=True)
class Position:
    epoch: int = 0
    batch: int = 0  # batches of this epoch that each rank has trained on
    total: int = 0  # and of all epochs
    was_last: bool = False  # of its epoch
    unvalidated: bool = False  # a validation, if one is due here, has yet to finish

    def settled(self) -> "Position":
        if self.was_last:
            return Position(self.epoch + 1, 0, self.total)
        return replace(self, unvalidated=False)


def progress_of(trainer: Trainer) -> "Progress":
    return next(c for c in internals.callbacks_of(trainer) if isinstance(c, Progress))


class Progress(Callback):
    """Saves and restores the position, the random state and the loggers' history."""

    def __init__(self) -> None:
        self.position = Position()
        self.between_steps = True  # no gradients are waiting, so a checkpoint would be exact
        self._batches_ahead = 0  # trained on since `position`
        self._random: dict[str, Any] | None = None  # at `position`, where that is not the present
        self._resuming = False

    def on_fit_start(self, trainer: Trainer, task: LightningModule) -> None:
        seed = trainer.strategy.broadcast(torch.initial_seed())
        if trainer.global_rank > 0:
            randomness.branch(seed, trainer.global_rank)

    def on_train_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        self._batches_ahead += 1
        last = trainer.is_last_batch
        self.between_steps = last or (index + 1) % trainer.accumulate_grad_batches == 0
        if self.between_steps:
            total = self.position.total + self._batches_ahead
            self.position = Position(trainer.current_epoch, index + 1, total, last, True)
            self._batches_ahead, self._random = 0, None

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self.position = self.position.settled()

    def on_train_epoch_end(self, trainer: Trainer, task: LightningModule) -> None:
        self.position = self.position.settled()

    def on_save_checkpoint(
        self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        random = self._random or randomness.capture(trainer.strategy.root_device)
        histories = [x.history() for x in trainer.loggers if isinstance(x, Csv)]
        histories += [x.copy.history() for x in trainer.loggers if isinstance(x, Wandb)]
        checkpoint[KEY] = {
            "position": asdict(self.position),
            "random": gather(trainer, random),
            "history": histories[0] if histories else None,
        }

    def on_load_checkpoint(
        self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if trainer.state.fn != "fit":
            return
        stored = checkpoint[KEY]
        by_rank, at = stored["random"], Position(**stored["position"])
        # All ranks share one order of batches, so a different number of ranks can continue it.
        self.position = at = replace(at, batch=at.batch * len(by_rank) // trainer.world_size)
        self._random = dict(enumerate(by_rank)).get(trainer.global_rank)
        self._resuming = True
        self.continue_at(trainer, checkpoint, at)
        if stored["history"] is None:
            return
        for logger in trainer.loggers:
            if isinstance(logger, Csv):
                logger.rewind(stored["history"])
            elif isinstance(logger, Wandb):
                logger.catch_up(stored["history"], Path(str(trainer.ckpt_path)).parent.parent)

    def continue_at(self, trainer: Trainer, checkpoint: dict[str, Any], at: Position) -> None:
        """Set Lightning's counters in `checkpoint`, and see that the loaders go on from `at`."""
        raise NotImplementedError


class SeekingProgress(Progress):
    """For a `TextDataModule`, and for an optimizer and a schedule that the config builds."""

    def __init__(self) -> None:
        super().__init__()
        self._loaded: dict[str, Any] | None = None  # the checkpoint, until the fit starts

    def continue_at(self, trainer: Trainer, checkpoint: dict[str, Any], at: Position) -> None:
        self._loaded = checkpoint
        internals.set_loop_counters(checkpoint, checkpoint["global_step"], **asdict(at))
        if data := internals.datamodule_of(trainer):
            data.start = at.epoch, None if at.was_last else at.batch

    def on_fit_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._loaded = None
        super().on_fit_start(trainer, task)

    def on_train_batch_start(self, trainer: Trainer, *args: Any) -> None:
        if self._resuming:  # only now, since Lightning's start may draw numbers
            self._resuming = False
            if self._random is not None:
                randomness.restore(self._random, trainer.strategy.root_device)
            self._random = None
            internals.sync_logged_step(trainer, trainer.global_step)
            if not any(group["lr"] for group in trainer.optimizers[0].param_groups):
                log.warning("The learning rate is 0 here: raise schedule.decay_steps or end_lr.")
        if self.between_steps:
            self.position = self.position.settled()
            if trainer.accumulate_grad_batches > 1:
                self._random = randomness.capture(trainer.strategy.root_device)

    def total_steps(self, trainer: Trainer) -> float:
        """Those taken and those to come. The size of a step may have changed at a resume."""
        planned = trainer.estimated_stepping_batches
        if self._loaded is None or trainer.max_epochs in (None, -1):
            return planned
        at, size = self.position, trainer.accumulate_grad_batches
        per_epoch = math.ceil(trainer.num_training_batches / size)
        to_come = ((trainer.max_epochs or 0) - at.epoch) * per_epoch
        to_come -= per_epoch if at.was_last else at.batch // size
        total: int = self._loaded["global_step"] + to_come
        return total if trainer.max_steps == -1 else min(total, trainer.max_steps)

    def catch_up(
        self,
        optimizer: Optimizer,
        schedule: LRScheduler | None,
        skipped: int,
        replay_more: Callable[[], None],
    ) -> None:
        """At a resume, take only the optimizer's moments from the checkpoint.

        Its rates and schedule would override the config's, so the new schedule is replayed instead.
        """
        if self._loaded is None:
            return
        if schedule is not None:
            with warnings.catch_warnings(action="ignore"):  # that the optimizer has not stepped
                for _ in range(self._loaded["global_step"] - skipped):
                    schedule.step()
        replay_more()
        self._loaded["lr_schedulers"] = []
        groups = self._loaded["optimizer_states"][0]["param_groups"]
        for stored, fresh in zip(groups, optimizer.state_dict()["param_groups"], strict=True):
            stored.update(fresh)


class ReplayingProgress(Progress):
    """For any LightningModule, whatever its loaders and its optimizers are."""

    def __init__(self) -> None:
        super().__init__()
        self._at_epoch_start: Snapshot | None = None
        self._at_position: Snapshot | None = None  # Lightning saves after the next batch is read
        self._is_first_epoch = True
        self._logged_step: int | None = None  # at which a resumed run goes on
        self._generators: dict[str, Any] = {}
        self._metrics: dict[str, Any] = {}

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        super().on_fit_start(trainer, module)
        internals.before_first_batch_of_epoch(trainer, lambda: self._start_loaders(trainer))

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        roots = {"data": internals.datamodule_of(trainer), "module": module}
        self._generators = randomness.find_generators(internals.loaders_of_fit(trainer) | roots)
        self._metrics = find_metrics(module)
        if self._resuming:
            snapshot = self._at_epoch_start if self.position.batch else self._at_position
            self._restore(trainer, snapshot)
        if not (self._resuming and self.position.batch):
            self._at_epoch_start = self._at_position = self._snapshot(trainer)

    def _start_loaders(self, trainer: Trainer) -> None:
        """Lightning started them before the first epoch's hooks, and starts later epochs' after."""
        is_first, self._is_first_epoch = self._is_first_epoch, False
        has_state = internals.all_loaders_have_state(trainer)
        if self._resuming and self.position.batch:
            if has_state:
                self._restore(trainer, self._at_position)
            done = self.position.batch
            internals.restart_loaders(trainer, done, skip=not (has_state or self.position.was_last))
            self._restore(trainer, self._at_position, loaders=False)
        elif is_first and (self._resuming or not has_state):
            internals.restart_loaders(trainer, 0, skip=False)
        self._resuming = False
        internals.let_the_epoch_end_as_usual(trainer)

    def on_train_batch_start(self, trainer: Trainer, *args: Any) -> None:
        if self._logged_step is not None:
            internals.sync_logged_step(trainer, self._logged_step)
            self._logged_step = None
        if self.between_steps:
            self.position = self.position.settled()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        super().on_train_batch_end(trainer, module, outputs, batch, index)
        if self.between_steps:
            self._at_position = self._snapshot(trainer)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        """After an epoch's last batch, the module's `on_train_epoch_end` has yet to run."""
        if trainer.state.fn == "fit" and not (trainer.sanity_checking or self.position.was_last):
            self.position = self.position.settled()
            self._at_position = self._snapshot(trainer) if self.between_steps else self._at_position

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.position.was_last:
            self._at_position = None  # the present one, once the module's own hook has run too
        self.position = self.position.settled()

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        super().on_save_checkpoint(trainer, module, checkpoint)
        present = self._at_position or self._snapshot(trainer)
        snapshots = move_data_to_device((self._at_epoch_start, present), "cpu")
        checkpoint[KEY]["snapshots"] = gather(trainer, snapshots)

    def continue_at(self, trainer: Trainer, checkpoint: dict[str, Any], at: Position) -> None:
        by_rank = checkpoint[KEY]["snapshots"]
        self._at_epoch_start, self._at_position = by_rank[trainer.global_rank % len(by_rank)]
        is_manual = not trainer.lightning_module.automatic_optimization
        self._logged_step = at.total if is_manual else int(checkpoint["global_step"])
        internals.set_loop_counters(checkpoint, self._logged_step, **asdict(at))

    def _snapshot(self, trainer: Trainer) -> Snapshot:
        return {
            "random": randomness.capture(trainer.strategy.root_device),
            "loaders": internals.loader_states(trainer),
            "generators": randomness.generator_states(self._generators),
            "metrics": metric_states(self._metrics),
        }

    def _restore(self, trainer: Trainer, snapshot: Snapshot | None, loaders: bool = True) -> None:
        if snapshot is None:
            return
        randomness.restore(snapshot["random"], trainer.strategy.root_device)
        randomness.load_generator_states(self._generators, snapshot.get("generators", {}))
        load_metric_states(self._metrics, snapshot.get("metrics", {}))
        if loaders:
            internals.load_loader_states(trainer, snapshot["loaders"])


def find_metrics(module: nn.Module) -> dict[str, Metric]:
    return {name: x for name, x in module.named_modules() if isinstance(x, Metric)}


def metric_states(metrics: dict[str, Metric]) -> dict[str, Any]:
    """A metric adds to its sums in place, and appends to its lists without changing their items."""

    def copied(state: Any) -> Any:
        return state.detach().clone() if isinstance(state, Tensor) else list(state)

    return {
        name: {key: copied(state) for key, state in metric.metric_state.items()}
        | {"_update_count": metric.update_count}
        for name, metric in metrics.items()
        if metric.update_count
    }


def load_metric_states(metrics: dict[str, Metric], states: dict[str, Any]) -> None:
    for name in metrics.keys() & states.keys():
        metric = metrics[name]
        moved = apply_to_collection(states[name], Tensor, Tensor.to, metric.device, copy=True)
        for key, state in moved.items():
            setattr(metric, key, state)

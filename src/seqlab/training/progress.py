"""Where a fit stands, so that a resumed one takes exactly the steps that were still to come.

Lightning's own counters depend on the hook in which a checkpoint was saved, and some lose or repeat
a batch. This keeps the position after the last optimizer step, and sets the counters from that.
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
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from seqlab.training import lightning_internals as internals
from seqlab.training import randomness
from seqlab.training.loggers import Csv, Wandb
from seqlab.training.ranks import gather

log = logging.getLogger(__name__)

KEY = "progress"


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
    def __init__(self) -> None:
        self.position = Position()
        self.between_steps = True  # no gradients are waiting, so a checkpoint would be exact
        self._batches_ahead = 0  # trained on since `position`
        self._random: dict[str, Any] | None = None  # at `position`, where that is not the present
        self._resuming = False
        self._loaded: dict[str, Any] | None = None

    def on_fit_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._loaded = None
        seed = trainer.strategy.broadcast(torch.initial_seed())
        if trainer.global_rank > 0:
            randomness.branch(seed, trainer.global_rank)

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
        self._resuming, self._loaded = True, checkpoint
        self.continue_at(trainer, checkpoint, at)
        for logger in trainer.loggers if stored["history"] is not None else []:
            if isinstance(logger, Csv):
                logger.rewind(stored["history"])
            elif isinstance(logger, Wandb):
                logger.catch_up(stored["history"], Path(str(trainer.ckpt_path)).parent.parent)

    def continue_at(self, trainer: Trainer, checkpoint: dict[str, Any], at: Position) -> None:
        internals.set_loop_counters(checkpoint, checkpoint["global_step"], **asdict(at))
        if data := internals.datamodule_of(trainer):
            data.start = at.epoch, None if at.was_last else at.batch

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
        replay_more: Callable[[], None] = lambda: None,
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

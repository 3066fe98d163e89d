"""Callbacks that stop a run early, and that log its progress."""

import logging
from time import perf_counter
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch import callbacks
from lightning.pytorch.callbacks.early_stopping import EarlyStoppingReason as Reason
from torch.optim import Optimizer

from seqlab.contracts import Direction
from seqlab.ranges import NonNegativeInt
from seqlab.settings.redaction import redact
from seqlab.training import lightning_internals as internals
from seqlab.training.accumulation import AccumulationStep
from seqlab.training.epoch_means import EpochMeans
from seqlab.training.monitoring import direction_by_convention, read_monitor
from seqlab.training.terms import TOTAL

log = logging.getLogger(__name__)


class EarlyStopping(callbacks.EarlyStopping):
    """A run that has stopped stays stopped when it is resumed, unless it gets more patience."""

    def __init__(
        self, monitor: str, mode: Direction | None, patience: NonNegativeInt, **options: Any
    ) -> None:
        # Lightning wants a mode now. The metric's own replaces it at the first validation.
        provisional = mode or direction_by_convention(monitor) or "max"
        options |= {"mode": provisional, "check_on_train_epoch_end": False}
        super().__init__(monitor, patience=patience, **options)
        self.given_mode, self._key = mode, super().state_key

    @property
    def state_key(self) -> str:
        """Lightning's holds the mode, which is not yet known when a checkpoint is loaded."""
        return self._key

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        if trainer.state.fn == "fit":
            _, mode = read_monitor(trainer, self.monitor, self.given_mode)
            if mode != self.mode:
                self.mode, self.min_delta = mode, -self.min_delta
            if self.best_score.isinf():  # no score yet, so start from the worst one
                self.best_score = self.best_score.abs() * (1 if mode == "min" else -1)
        super().on_validation_end(trainer, task)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"patience": self.patience})
        if self.stopping_reason in (Reason.NOT_STOPPED, Reason.PATIENCE_EXHAUSTED):
            exhausted = self.wait_count >= max(self.patience, 1)
            self.stopping_reason = Reason.PATIENCE_EXHAUSTED if exhausted else Reason.NOT_STOPPED

    def on_fit_start(self, trainer: Trainer, task: LightningModule) -> None:
        if self.stopping_reason != Reason.NOT_STOPPED:
            log.warning("This run has stopped early: to go on, raise its patience.")
            trainer.should_stop = True


class ValidationLog(Callback):
    """One line for each validation, which outlasts the progress bar and reaches the log file."""

    def __init__(self, monitor: str) -> None:
        self.names = list(dict.fromkeys(["val/loss", monitor]))

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        logged = trainer.callback_metrics
        figures = _means_of_epoch(trainer)
        figures |= {x: logged[x] for x in self.names if x in logged and x not in figures}
        if trainer.is_global_zero:
            text = "  ".join(f"{name} {value:.4f}" for name, value in figures.items())
            log.info("epoch %d  step %d  %s", trainer.current_epoch, trainer.global_step, text)


def _means_of_epoch(trainer: Trainer) -> dict[str, Any]:
    """The loss and, if there are several terms, each of them."""
    keepers = [x for x in internals.callbacks_of(trainer) if isinstance(x, EpochMeans)]
    means = keepers[0].means() if keepers else {}
    has_one_term = len(means.keys() - {TOTAL}) == 1
    return {f"train/{x}": means[x] for x in means if x == TOTAL or not has_one_term}


class HiddenHyperparameters(Callback):
    """Lightning hands the arguments that `save_hyperparameters` has kept to each logger."""

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        for owner in module, internals.datamodule_of(trainer):
            internals.change_logged_hyperparameters(owner, redact)


class Pace(Callback):
    """Logs the learning rates, and all ranks' tokens a second since the epoch or validation."""

    def __init__(self, window: AccumulationStep) -> None:
        self.window, self.tokens, self.since = window, 0.0, perf_counter()

    def on_train_epoch_start(self, trainer: Trainer, task: LightningModule) -> None:
        self.tokens, self.since = 0.0, perf_counter()

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        self.on_train_epoch_start(trainer, task)

    def on_before_optimizer_step(
        self, trainer: Trainer, task: LightningModule, optimizer: Optimizer
    ) -> None:
        self.tokens += self.window.totals.get("token", 0)
        rate = self.tokens / (perf_counter() - self.since)
        internals.show_in_progress_bar(trainer, {"train/tokens_per_second": rate})
        log_number(task, "train/tokens_per_second", rate)
        log_number(task, "train/lr", optimizer.param_groups[0]["lr"])
        for number, group in enumerate(optimizer.param_groups):
            if "name" in group or len(optimizer.param_groups) > 1:
                log_number(task, f"train/lr/{group.get('name', number)}", group["lr"])


def log_number(task: LightningModule, name: str, value: float) -> None:
    """Lightning would copy a plain number to the device, and wait for that."""
    internals.log_cheaply(task, name, torch.as_tensor(value, dtype=torch.float32, device="cpu"))

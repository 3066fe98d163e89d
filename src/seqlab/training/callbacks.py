"""Our small callbacks, and those of Lightning's that a run has to refuse."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch import callbacks
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.callbacks.early_stopping import EarlyStoppingReason as Reason
from torch.optim import Optimizer

from seqlab.contracts import Direction
from seqlab.errors import InputError
from seqlab.outputs.terminal import RateLimitedLog
from seqlab.ranges import NonNegativeInt
from seqlab.settings.redaction import redact
from seqlab.training import lightning_internals as internals
from seqlab.training.accumulation import AccumulationStep
from seqlab.training.checkpoints import BestCheckpoint, LastCheckpoint
from seqlab.training.means import EpochMeans
from seqlab.training.monitoring import direction_of, read_monitor
from seqlab.training.terms import TOTAL

log = logging.getLogger(__name__)

# Those of Lightning's own callbacks that cannot work here, with the reason. All others just work.
NEVER = {
    callbacks.LearningRateFinder: "the rate it finds would not be in the run's config, from which "
    "the schedule, a resume and the report take it. Use hparams_search=lr_grid, or "
    "-m optimizer.lr=1e-4,1e-3,1e-2",
    callbacks.BatchSizeFinder: "the size it finds would not be in the run's config, and its trial "
    "steps would count as training. Set data.batch_size= or data.max_tokens=",
    callbacks.BasePredictionWriter: "Trainer.predict is never called. Each run writes "
    "predictions.jsonl, and seqlab-predict answers new texts",
}
NOT_WITH_OUR_CHECKPOINTS = {
    callbacks.StochasticWeightAveraging: "it sets the averaged weights only after best.ckpt is "
    "saved, so they would not be scored. Use callbacks=averaging",
    callbacks.ModelPruning: "a checkpoint does not keep its masks, so a resumed run would differ. "
    "Prune a trained model, or add callbacks=none to score the final weights",
    callbacks.BaseFinetuning: "it adds parameter groups during the run, which the schedule and a "
    "resume cannot follow. Use freeze= and optimizer.groups, then a second run with init_from=",
}
NOT_AT_A_RESUME = {
    callbacks.SpikeDetection: "Lightning cannot load its state. Set that callback to null",
}
# While a checkpoint is scored, the first would put the weights before averaging back.
ONLY_WHILE_FITTING = callbacks.WeightAveraging, callbacks.SpikeDetection


class EarlyStopping(callbacks.EarlyStopping):
    """A run that has stopped stays stopped when it is resumed, unless it gets more patience."""

    def __init__(
        self, monitor: str, mode: Direction | None, patience: NonNegativeInt, **options: Any
    ) -> None:
        # Lightning wants a mode now. The metric's own replaces it at the first validation.
        provisional = mode or direction_of(monitor) or "max"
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
    keeper = next((x for x in internals.callbacks_of(trainer) if isinstance(x, EpochMeans)), None)
    means = keeper.means() if keeper else {}
    if len(means.keys() - {TOTAL}) == 1:
        means = {TOTAL: means[TOTAL]}
    return {f"train/{name}": mean for name, mean in means.items()}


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


class ProgressLines(ProgressBar):
    """Takes the place of Lightning's progress bar when the output goes to a file."""

    def __init__(self) -> None:
        super().__init__()
        self.is_enabled, self.lines = True, RateLimitedLog()

    def disable(self) -> None:
        self.is_enabled = False

    def enable(self) -> None:
        self.is_enabled = True

    def on_train_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        if self.is_enabled and self.lines.is_due():
            figures = "".join(f"  {x} {y:.5g}" for x, y in trainer.progress_bar_metrics.items())
            place = f"batch {index + 1} of {self.total_train_batches}  step {trainer.global_step}"
            self.lines.write(f"epoch {trainer.current_epoch}  {place}{figures}")

    def on_validation_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Any, *args: Any
    ) -> None:
        if not trainer.sanity_checking:
            self._show_batch("validation", args[0], trainer.num_val_batches[0])

    def on_test_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Any, *args: Any
    ) -> None:
        self._show_batch("test", args[0], trainer.num_test_batches[0])

    def _show_batch(self, stage: str, index: int, total: float) -> None:
        if self.is_enabled and self.lines.is_due():
            self.lines.write(f"{stage}  batch {index + 1} of {total}")


class Tf32(Callback):
    """TensorFloat-32: a recent NVIDIA GPU multiplies float32 matrices with 10-bit mantissas.

    PyTorch has an old and a new set of flags for it, and raises when the old ones are read while
    the two disagree. Lightning and the compiler still read the old ones, so both are set.
    This is a callback, so that it also takes effect in ranks that are spawned.
    """

    def __init__(self, allowed: bool) -> None:
        self.allowed = allowed
        self._earlier: tuple[str, list[str]] | None = None

    def setup(self, trainer: Trainer, task: LightningModule, stage: str) -> None:
        if trainer.strategy.root_device.type != "cuda":
            return
        products = "highest"
        with suppress(RuntimeError):  # the user has set only a new flag
            products = torch.get_float32_matmul_precision()
        self._earlier = products, [x.fp32_precision for x in _backends()]
        products, precision = ("high", "tf32") if self.allowed else ("highest", "ieee")
        _set_flags(products, [precision] * len(_backends()))

    def teardown(self, *args: Any, **kwargs: Any) -> None:
        self._restore()

    def on_exception(self, *args: Any) -> None:
        self._restore()

    def _restore(self) -> None:
        if self._earlier is not None:
            _set_flags(*self._earlier)
            self._earlier = None


def _backends() -> list[Any]:
    backends: Any = torch.backends
    return [backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul]


def _set_flags(products: str, precisions: Sequence[str]) -> None:
    torch.set_float32_matmul_precision(products)
    torch.backends.cudnn.allow_tf32 = precisions[0] == "tf32"
    for backend, precision in zip(_backends(), precisions, strict=True):
        backend.fp32_precision = precision


def check_supported(trainer: Trainer, resuming: bool) -> None:
    present = internals.callbacks_of(trainer)
    saving = any(isinstance(x, BestCheckpoint | LastCheckpoint) for x in present)
    reasons: dict[Any, str] = dict(NEVER)
    if saving:
        reasons |= NOT_WITH_OUR_CHECKPOINTS
    if resuming:
        reasons |= NOT_AT_A_RESUME
    for callback in present:
        for kind, reason in reasons.items():
            if isinstance(callback, kind):
                raise InputError(f"{type(callback).__name__} cannot be used here: {reason}.")


def remove_fit_callbacks(trainer: Trainer) -> None:
    present = internals.callbacks_of(trainer)
    internals.set_callbacks(trainer, [x for x in present if not isinstance(x, ONLY_WHILE_FITTING)])

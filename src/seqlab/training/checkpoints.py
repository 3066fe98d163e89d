"""When and how `best.ckpt` and `last.ckpt` are written.

Lightning's ModelCheckpoint leaves `last.ckpt` at the best step, misses the final one, and forgets
the best score in a new folder.
"""

import math
import os
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from seqlab.contracts import Direction
from seqlab.errors import InputError, brief
from seqlab.outputs.files import replacing
from seqlab.ranges import PositiveInt
from seqlab.settings.redaction import redact
from seqlab.training import lightning_internals as internals
from seqlab.training.averaging import UNAVERAGED
from seqlab.training.monitoring import read_monitor
from seqlab.training.resume import Position, progress_of


class _OneFile(Checkpoint):
    def __init__(self, path: Path) -> None:
        self.path = path

    def setup(self, trainer: Trainer, task: LightningModule, stage: str) -> None:
        # Ranks that were started separately have each named a folder after their own clock.
        self.path = trainer.strategy.broadcast(self.path)

    def save(self, trainer: Trainer) -> None:
        if not internals.is_fast_dev_run(trainer):
            trainer.save_checkpoint(self.path, weights_only=False)

    def on_fit_end(self, trainer: Trainer, task: LightningModule) -> None:
        """A fit may have had no step left to take, or no validation."""
        if not trainer.strategy.broadcast(self.path.exists()):
            self.save(trainer)


class BestCheckpoint(_OneFile):
    """Keeps the weights with the best `monitor`, and has the final weights validated too.

    With `weights_only`, the file leaves out what only a resume needs, such as Adam's moments.
    """

    def __init__(
        self, dirpath: str, monitor: str, mode: Direction | None = None, weights_only: bool = False
    ) -> None:
        super().__init__(Path(dirpath) / "best.ckpt")
        self.monitor, self.mode, self.weights_only = monitor, mode, weights_only
        self._is_saving = False
        self.sign = 1 if mode == "max" else -1  # without a mode, the first validation sets it
        self.score: float | None = None
        self.step: int | None = None
        self._resumed_step: int | None = None
        self._ending: tuple[int, bool] | None = None

    def on_fit_start(self, trainer: Trainer, task: LightningModule) -> None:
        """Lift max_steps until an interrupted final validation restarts.

        Otherwise Lightning would take the fit for finished, and skip that validation.
        """
        step, self._resumed_step = self._resumed_step, None
        at = progress_of(trainer).position
        ended = trainer.should_stop or step == trainer.max_steps
        ended |= at.was_last and at.epoch + 1 == trainer.max_epochs
        if step is not None and ended and at.unvalidated and trainer.enable_validation:
            self._ending = internals.swap_ending(trainer, max_steps=-1, should_stop=False)

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        if self._ending is not None:
            internals.validate_after_this_batch(trainer)

    def on_validation_start(self, trainer: Trainer, task: LightningModule) -> None:
        if self._ending is not None and not trainer.sanity_checking:
            internals.swap_ending(trainer, *self._ending)
            self._ending = None

    def on_train_batch_end(self, trainer: Trainer, *args: Any) -> None:
        if is_ending(trainer):
            internals.validate_after_this_batch(trainer)

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        if trainer.state.fn != "fit":
            return
        # The sanity check comes through here too, so a wrong name fails before any training.
        score, mode = read_monitor(trainer, self.monitor, self.mode)
        self.sign = 1 if mode == "max" else -1
        better = self.score is None or self.sign * score > self.sign * self.score
        counts = not (trainer.sanity_checking or math.isnan(score))
        if trainer.strategy.broadcast(better and counts):
            self.score, self.step = score, trainer.global_step
            self.save(trainer)

    def save(self, trainer: Trainer) -> None:
        self._is_saving = True
        try:
            super().save(trainer)
        finally:
            self._is_saving = False

    def on_save_checkpoint(
        self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """Lightning's own `weights_only` would leave out the averaged weights and the score too."""
        if self.weights_only and self._is_saving:
            for key in "optimizer_states", "lr_schedulers", UNAVERAGED, "averaging_state":
                checkpoint.pop(key, None)

    def state_dict(self) -> dict[str, Any]:
        return {"score": self.score, "step": self.step}

    def on_load_checkpoint(
        self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """The score to beat is that of the file in this folder, whichever file is resumed."""
        self._resumed_step = checkpoint["global_step"] if trainer.state.fn == "fit" else None
        if trainer.state.fn == "fit" and trainer.is_global_zero and self.path.exists():
            stored = torch.load(self.path, map_location="cpu", weights_only=True, mmap=True)
            state = stored["callbacks"].get(self.state_key, {})
            self.score, self.step = state.get("score"), state.get("step")


class LastCheckpoint(_OneFile):
    """Saves every so many optimizer steps, after each validation and at each epoch's end."""

    def __init__(self, dirpath: str, every_n_steps: PositiveInt | None = None) -> None:
        super().__init__(Path(dirpath) / "last.ckpt")
        self.every_n_steps = every_n_steps
        self._saved: Position | None = None
        self._saved_step, self._is_due = 0, False

    def save(self, trainer: Trainer) -> None:
        position = progress_of(trainer).position
        if position != self._saved:
            super().save(trainer)
            self._saved, self._saved_step = position, trainer.global_step

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._saved_step = trainer.global_step

    def on_train_batch_start(self, trainer: Trainer, *args: Any) -> None:
        self._save_every_n_steps(trainer)

    def on_validation_batch_start(self, trainer: Trainer, *args: Any) -> None:
        self._save_every_n_steps(trainer)

    def _save_every_n_steps(self, trainer: Trainer) -> None:
        """A step is saved when the next batch starts: by then its figures have been logged."""
        step, every = trainer.global_step, self.every_n_steps
        if every and step % every == 0 and step != self._saved_step and can_resume_here(trainer):
            self.save(trainer)

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        if can_resume_here(trainer):
            self.save(trainer)

    def on_train_epoch_end(self, trainer: Trainer, task: LightningModule) -> None:
        if not progress_of(trainer).between_steps:
            self._saved = None
        # Only after this hook does Lightning step a plateau scheduler, and log an epoch's figures.
        has_plateau = any(x.reduce_on_plateau for x in trainer.lr_scheduler_configs)
        self._is_due = has_plateau or bool(internals.running_figures(trainer))
        if not self._is_due:
            self.save(trainer)

    def on_train_epoch_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._save_if_due(trainer)

    def on_train_end(self, trainer: Trainer, task: LightningModule) -> None:
        self._save_if_due(trainer)

    def _save_if_due(self, trainer: Trainer) -> None:
        if self._is_due:
            self._is_due = False
            self.save(trainer)


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning writes through the temp folder, which is atomic only on the same file system."""

    def __init__(self) -> None:
        super().__init__()
        self.added: dict[str, Any] = {}
        self.maps_files = False  # then only the tensors that are used are read from the disk

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        path = Path(path)
        if "pytorch-lightning_version" in checkpoint:  # ddp_spawn also saves bare weights here
            checkpoint = _with_plain_hyperparameters(checkpoint) | self.added
        try:
            for draft in path.parent.glob(f"{path.name}.*.partial"):  # of a job that was killed
                draft.unlink()
            with replacing(path) as draft, draft.open("wb") as file:
                torch.save(checkpoint, file)
                file.flush()
                os.fsync(file.fileno())  # or a crash could leave the new name on an empty file
        except (OSError, RuntimeError) as error:
            # torch reports a failed write as a RuntimeError about positions in the file.
            cause = error if isinstance(error, OSError) else error.__context__ or error
            raise InputError(
                f"Could not save {path} ({brief(cause)}). Earlier checkpoints are as they were: "
                "free some space or fix the permissions, then resume."
            ) from error

    def load_checkpoint(
        self, path: str | Path, map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        """Never unpickles an object, and never takes a path for a URL."""
        return dict(torch.load(path, map_location="cpu", weights_only=True, mmap=self.maps_files))


def best_checkpoint_of(trainer: Trainer) -> BestCheckpoint | None:
    return next((x for x in trainer.checkpoint_callbacks if isinstance(x, BestCheckpoint)), None)


def map_checkpoints(trainer: Trainer) -> None:
    """For scoring, which needs the weights and not the optimizer's moments."""
    reader: Any = trainer.strategy.checkpoint_io
    reader.maps_files = True


def add_to_checkpoints(trainer: Trainer, entries: dict[str, Any]) -> None:
    writer: Any = trainer.strategy.checkpoint_io
    writer.added = entries


def _with_plain_hyperparameters(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """`save_hyperparameters` also keeps secrets, and objects, which cannot be loaded safely."""

    def is_plain(value: Any) -> bool:
        if type(value) in (dict, list, tuple):
            return all(map(is_plain, value.items() if isinstance(value, dict) else value))
        return type(value) in (bool, int, float, str, type(None))

    return checkpoint | {
        key: redact({name: x for name, x in dict(checkpoint[key]).items() if is_plain(x)})
        for key in ("hyper_parameters", "datamodule_hyper_parameters")
        if key in checkpoint
    }


def is_ending(trainer: Trainer) -> bool:
    final_batch = trainer.current_epoch + 1 == trainer.max_epochs and trainer.is_last_batch
    return trainer.should_stop or 0 <= trainer.max_steps <= trainer.global_step or final_batch


def can_resume_here(trainer: Trainer) -> bool:
    """Not among accumulated gradients, which a checkpoint does not hold."""
    is_fitting = trainer.state.fn == "fit" and not trainer.sanity_checking
    return is_fitting and progress_of(trainer).between_steps

"""Score and save a moving average of the weights, while training goes on with the latest ones."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import WeightAveraging
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from seqlab.errors import InputError
from seqlab.ranges import OpenShare
from seqlab.training import lightning_internals as internals

# In a checkpoint, "state_dict" has the averaged weights, and this key those that are trained.
UNAVERAGED = "current_model_state"


class AveragedWeights(WeightAveraging):
    """An exponential moving average, which reaches back about 1 / (1 - decay) optimizer steps."""

    def __init__(self, decay: OpenShare = 0.995) -> None:
        super().__init__(use_buffers=False, multi_avg_fn=partial(_update, decay=decay))

    def setup(self, trainer: Trainer, task: LightningModule, stage: str) -> None:
        """The average stays where the task is now, and on the CPU it would slow a GPU down."""
        super().setup(trainer, task.to(trainer.strategy.root_device), stage)


def _update(averages: list[Tensor], weights: list[Tensor], count: Tensor, decay: float) -> None:
    """With Adam's bias correction. Without it, a short run's average is mostly its first step."""
    share_of_newest = (1 - decay) / (1 - decay ** (int(count) + 1))
    get_ema_multi_avg_fn(1 - share_of_newest)(averages, weights, count)


class AveragingSupport(Callback):
    """What any of Lightning's `WeightAveraging` callbacks needs, to resume exactly."""

    def __init__(self) -> None:
        self._is_validating = False

    def setup(self, trainer: Trainer, task: LightningModule, stage: str) -> None:
        if stage != "fit" or not _is_averaging(trainer):
            return
        if hasattr(trainer.strategy, "shard"):
            raise InputError("Sharded weights cannot be averaged: use trainer=ddp.")
        if trainer.precision in ("16-true", "bf16-true"):
            raise InputError(
                "An average in 16 bits would round its small changes away: use a mixed "
                f"trainer.precision in place of {trainer.precision}."
            )

    def on_validation_epoch_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._is_validating = True

    def on_validation_epoch_end(self, trainer: Trainer, task: LightningModule) -> None:
        self._is_validating = False
        for own, averaged in _own_buffers(trainer, task):  # as validation's steps have left them
            own.copy_(averaged)

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        _copy_own_buffers_to_average(trainer, task)

    def on_train_batch_end(self, trainer: Trainer, task: LightningModule, *args: Any) -> None:
        _copy_own_buffers_to_average(trainer, task)

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        _copy_own_buffers_to_average(trainer, task)

    def on_save_checkpoint(
        self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """For a validation, Lightning swaps the two sets of weights, and would save them so."""
        if self._is_validating and UNAVERAGED in checkpoint:
            checkpoint["state_dict"], checkpoint[UNAVERAGED] = (
                checkpoint[UNAVERAGED],
                checkpoint["state_dict"],
            )

    def on_load_checkpoint(
        self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """A run that is resumed without its average goes on from the weights that were trained."""
        if trainer.state.fn == "fit" and UNAVERAGED in checkpoint and not _is_averaging(trainer):
            task.load_state_dict(checkpoint[UNAVERAGED])


def _copy_own_buffers_to_average(trainer: Trainer, task: LightningModule) -> None:
    """The task's own buffers, such as a threshold that it has just chosen, are not averaged."""
    for own, averaged in _own_buffers(trainer, task):
        averaged.copy_(own)


def _own_buffers(trainer: Trainer, task: LightningModule) -> Iterator[tuple[Tensor, Tensor]]:
    """Each buffer of the task itself, outside its model, with its copy in the average."""
    for average in internals.averaged_modules(trainer):
        yield from zip(task.buffers(recurse=False), average.buffers(recurse=False), strict=True)


def _is_averaging(trainer: Trainer) -> bool:
    return any(isinstance(x, WeightAveraging) for x in internals.callbacks_of(trainer))

"""Have a plain module's training figures cover all ranks, and an epoch from its first batch."""

from functools import partial
from typing import Any

from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from seqlab.training import lightning_internals as internals
from seqlab.training.epoch_means import EpochMeans
from seqlab.training.progress import progress_of
from seqlab.training.ranks import gather
from seqlab.training.terms import TOTAL

KEY = "running_figures"
_REDUCTIONS: dict[str, Any] = {
    "mean": lambda x: sum(x) / len(x),
    "sum": sum,
    "min": min,
    "max": max,
}


class PlainFigures(Callback):
    def __init__(self, epoch_means: EpochMeans) -> None:
        self.epoch_means = epoch_means
        self._before_resume: list[dict[str, Any]] = []  # what this epoch had logged by then
        self._added: list[str] = []  # the figures that no step has logged since the resume

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        internals.on_logged_in_training(trainer, "train/loss", partial(self._add_loss, trainer))
        if trainer.world_size > 1:
            internals.change_training_logs(trainer, partial(_of_all_ranks, trainer))

    def _add_loss(self, trainer: Trainer, loss: Tensor, batch_size: int) -> None:
        self.epoch_means.add(
            trainer, {TOTAL: loss.detach().float() * batch_size}, {TOTAL: batch_size}
        )

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        internals.forget_running_figures(trainer, self._added)
        self._added = []

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._added = internals.add_running_figures(trainer, self._before_resume)
        self._before_resume = []

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if progress_of(trainer).position.batch:
            own = [*self._before_resume, *internals.running_figures(trainer)]
            checkpoint[KEY] = gather(trainer, own)

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if trainer.state.fn == "fit" and (by_rank := checkpoint.get(KEY)):
            self._before_resume = by_rank[trainer.global_rank % len(by_rank)]


def _of_all_ranks(trainer: Trainer, figures: dict[str, Any]) -> dict[str, Any]:
    """Only when figures go to the loggers. `sync_dist` would wait for the ranks at each step."""
    reductions = internals.unsynced_reductions(trainer)
    own = {name: float(figures[name]) for name in figures if name in reductions}
    by_rank = gather(trainer, own)
    values = {name: [x[name] for x in by_rank if name in x] for name in own}
    return figures | {name: _REDUCTIONS[reductions[name]](values[name]) for name in own}

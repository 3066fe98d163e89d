"""Training's figures as means over a whole step or epoch, on all ranks and across a resume."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from seqlab.contracts import Loss, Terms, Units
from seqlab.training import lightning_internals as internals
from seqlab.training.ranks import from_all_ranks, gather
from seqlab.training.resume import progress_of
from seqlab.training.terms import TOTAL, reduced

MEANS_KEY = "epoch_means"

RUNNING_KEY = "running_figures"
_REDUCTIONS: dict[str, Any] = {
    "mean": lambda x: sum(x) / len(x),
    "sum": sum,
    "min": min,
    "max": max,
}


class TermMeans:
    """Each term's mean over all units of a split or a step, in any batches and ranks."""

    higher_is_better = False  # for the terms that are trained

    def __init__(self) -> None:
        self.sums: dict[str, Any] = {}
        self.counts: dict[str, float] = {}
        self.weights: dict[str, float] = {}  # of the terms that are trained

    def update(self, terms: Terms, units: Units) -> None:
        self.add(reduced(terms, units), units)

    def add(self, terms: Terms, units: Units) -> None:
        """For terms that are reduced already. A unit that is not counted weighs batches equally."""
        for name, term in terms.items():
            if count := float(units.get(term.per, 1)):
                self.sums[name] = self.sums.get(name, 0.0) + term.value.detach().float() * count
                self.counts[name] = self.counts.get(name, 0.0) + count
            if isinstance(term, Loss):
                self.weights[name] = term.weight

    def add_sums(
        self, sums: Mapping[str, Any], counts: Mapping[str, float], weights: Mapping[str, float]
    ) -> None:
        for name, value in sums.items():
            self.sums[name] = self.sums.get(name, 0.0) + value
            self.counts[name] = self.counts.get(name, 0.0) + counts[name]
        self.weights.update(weights)

    def of_all_ranks(self) -> "TermMeans":
        """All ranks must call this."""
        joined, sums = TermMeans(), {name: float(x) for name, x in self.sums.items()}
        for of_one_rank in from_all_ranks((sums, self.counts, self.weights)):
            joined.add_sums(*of_one_rank)
        return joined

    def means(self) -> dict[str, float]:
        """With the weighted sum under `TOTAL`."""
        means = {name: value / self.counts[name] for name, value in self.sums.items()}
        total = sum(weight * means.get(name, 0.0) for name, weight in self.weights.items())
        return {TOTAL: total} | means if means else {}

    def compute(self) -> dict[str, float]:
        """The `means` over all ranks, which must all call this. It resets the sums."""
        joined = self.of_all_ranks()
        self.sums, self.counts, self.weights = {}, {}, joined.weights
        return joined.means()


class EpochMeans(Callback):
    """The means of the loss and its terms over the present epoch so far."""

    def __init__(self) -> None:
        self.epoch, self.terms = 0, TermMeans()  # of this rank's batches

    def add(
        self,
        trainer: Trainer,
        sums: Mapping[str, Any],
        counts: Mapping[str, float],
        weights: Mapping[str, float] | None = None,
    ) -> None:
        """By term: its sum over a step's units, their number, and its weight in the loss."""
        if trainer.current_epoch != self.epoch:
            self.epoch, self.terms = trainer.current_epoch, TermMeans()
        self.terms.add_sums(sums, counts, weights or {})

    def means(self) -> dict[str, float]:
        """All ranks must call this."""
        return self.terms.of_all_ranks().means()

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint[MEANS_KEY] = {"epoch": self.epoch, **vars(self.terms.of_all_ranks())}

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if trainer.state.fn == "fit" and trainer.is_global_zero and MEANS_KEY in checkpoint:
            stored = checkpoint[MEANS_KEY]
            self.epoch, self.terms = stored["epoch"], TermMeans()
            self.terms.add_sums(stored["sums"], stored["counts"], stored["weights"])


class PlainFigures(Callback):
    """Has what a plain module logs cover all ranks, and an epoch from its first batch."""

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
            checkpoint[RUNNING_KEY] = gather(trainer, own)

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if trainer.state.fn == "fit" and (by_rank := checkpoint.get(RUNNING_KEY)):
            self._before_resume = by_rank[trainer.global_rank % len(by_rank)]


def _of_all_ranks(trainer: Trainer, figures: dict[str, Any]) -> dict[str, Any]:
    """Only when figures go to the loggers. `sync_dist` would wait for the ranks at each step."""
    reductions = internals.unsynced_reductions(trainer)
    own = {name: float(figures[name]) for name in figures if name in reductions}
    by_rank = gather(trainer, own)
    values = {name: [x[name] for x in by_rank if name in x] for name in own}
    return figures | {name: _REDUCTIONS[reductions[name]](values[name]) for name in own}

"""The means of the loss and its terms over the present epoch so far."""

from collections.abc import Mapping
from typing import Any

from lightning import Callback, LightningModule, Trainer

from seqlab.training.terms import TermMeans

KEY = "epoch_means"


class EpochMeans(Callback):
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
        checkpoint[KEY] = {"epoch": self.epoch, **vars(self.terms.of_all_ranks())}

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if trainer.state.fn == "fit" and trainer.is_global_zero and KEY in checkpoint:
            stored = checkpoint[KEY]
            self.epoch, self.terms = stored["epoch"], TermMeans()
            self.terms.add_sums(stored["sums"], stored["counts"], stored["weights"])

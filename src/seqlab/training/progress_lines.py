"""What takes the place of Lightning's progress bar when the output goes to a file."""

from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar

from seqlab.outputs.progress import NowAndThen


class ProgressLines(ProgressBar):
    def __init__(self) -> None:
        super().__init__()
        self.is_enabled, self.lines = True, NowAndThen()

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
        if self.is_enabled and self.lines.is_due() and not trainer.sanity_checking:
            totals = trainer.num_test_batches if trainer.testing else trainer.num_val_batches
            stage = "test" if trainer.testing else "validation"
            self.lines.write(f"{stage}  batch {args[0] + 1} of {totals[0]}")

    on_test_batch_end: Any = on_validation_batch_end

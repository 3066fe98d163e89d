"""Keep the best weights, tell of progress, and write down predictions."""

import json
import logging
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

from seqlab.errors import InputError
from seqlab.files import write_jsonl

log = logging.getLogger(__name__)

Mode = Literal["min", "max"]


def direction(monitor: str, mode: Mode | None) -> Mode:
    return mode or ("min" if monitor.endswith(("loss", "perplexity")) else "max")


def early_stopping(monitor: str, mode: Mode | None, patience: int, **options: Any) -> EarlyStopping:
    return EarlyStopping(monitor, patience=patience, mode=direction(monitor, mode), **options)


class BestCheckpoint(ModelCheckpoint):
    """Writes `best.ckpt`, and sees to it that the final weights are validated too.

    `last.ckpt` has a callback of its own: `save_last` would leave it at the best step.
    """

    def __init__(self, dirpath: str, monitor: str, mode: Mode | None = None) -> None:
        super().__init__(
            dirpath,
            filename="best",
            monitor=monitor,
            mode=direction(monitor, mode),
            save_on_train_epoch_end=False,
            enable_version_counter=False,
        )

    def on_train_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        super().on_train_batch_end(trainer, *args, **kwargs)
        final_epoch = trainer.current_epoch + 1 == trainer.max_epochs
        out_of_steps = trainer.global_step == trainer.max_steps
        if trainer.should_stop or out_of_steps or (final_epoch and trainer.is_last_batch):
            trainer.check_val_every_n_epoch = trainer.val_check_batch = 1

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # The sanity check comes through here too, so a wrong name fails before any training.
        if trainer.state.fn == "fit" and self.monitor not in trainer.callback_metrics:
            names = ", ".join(name for name in trainer.callback_metrics if name.startswith("val/"))
            raise InputError(f"monitor={self.monitor} is not logged: choose one of {names}.")
        super().on_validation_end(trainer, pl_module)


class ValidationLog(Callback):
    """One line for each validation, which outlasts the progress bar and reaches the log file."""

    def __init__(self, monitor: str) -> None:
        self.names = list(dict.fromkeys(["train/loss", "val/loss", monitor]))

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit" and trainer.is_global_zero and not trainer.sanity_checking:
            metrics = trainer.callback_metrics
            figures = "  ".join(f"{n} {metrics[n]:.4f}" for n in self.names if n in metrics)
            log.info("epoch %d  step %d  %s", trainer.current_epoch, trainer.global_step, figures)


class PredictionWriter(Callback):
    """Writes the records that `test_step` returns, in the order of the data set.

    They wait for their turn in a temporary database, so that memory does not grow with the split.
    """

    def __init__(self, path: str) -> None:
        self.path = Path(path)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.waiting = sqlite3.connect("")
        self.waiting.execute("CREATE TABLE records (row INTEGER PRIMARY KEY, record TEXT)")

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *args: Any, **kwargs: Any
    ) -> None:
        rows = ((record["row"], json.dumps(record)) for record in outputs)
        self.waiting.executemany("INSERT INTO records VALUES (?, ?)", rows)

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        with closing(self.waiting):
            if trainer.is_global_zero:
                found = self.waiting.execute("SELECT record FROM records ORDER BY row")
                write_jsonl(self.path, (json.loads(record) for (record,) in found))
        del self.waiting  # a spawned process gets a pickled copy of the Trainer

"""Log how many tokens a second are trained on."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from lightning import Callback, LightningModule, Trainer


class Throughput(Callback):
    """The mean since the epoch began or validation last ended, with the loading of batches."""

    def __init__(self, count_tokens: Callable[[Any], int]) -> None:
        self.count_tokens = count_tokens
        self.tokens, self.since = 0, perf_counter()

    def on_train_epoch_start(self, trainer: Trainer, task: LightningModule) -> None:
        self.tokens, self.since = 0, perf_counter()

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        self.on_train_epoch_start(trainer, task)

    def on_train_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.tokens += self.count_tokens(batch)
        rate = self.tokens / (perf_counter() - self.since)
        task.log("train/tokens_per_second", rate, prog_bar=True, reduce_fx="sum", sync_dist=True)

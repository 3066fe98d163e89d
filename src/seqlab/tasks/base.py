"""What all tasks share: the optimizer, the evaluation loop and self-contained checkpoints."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple

import torch
from lightning import Callback, LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from matplotlib.figure import Figure
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torchmetrics import Metric

from seqlab.errors import InputError
from seqlab.predictors.base import Answer, Predictor
from seqlab.training.accumulation import Counts, Turn, Window
from seqlab.training.callbacks import Pace
from seqlab.training.guard import StepGuard
from seqlab.training.progress import Progress
from seqlab.training.signals import StopOnSignal
from seqlab.training.sparse import check_sparse_gradients

Row = dict[str, Any]  # one row of a tokenised split


class Example(NamedTuple):
    """A row as people read it. Evaluation batches carry these beside their tensors."""

    row: int
    text: str  # a pair has a tab between its two
    reference: str


def _shown(row: Row) -> str:
    return "\t".join(str(row[field]) for field in ("text", "pair") if field in row)


class Task(LightningModule):
    """A task says how rows become a batch, and a batch a loss and scores."""

    learns_from: ClassVar[str | None]  # the data's field with the right answers, if it needs one

    def __init__(
        self,
        predictor: Predictor,
        optimizer: Callable[..., Optimizer] | None = None,
        schedule: Callable[..., LRScheduler] | None = None,
        compile: bool = False,
        stamp: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.model = predictor.model
        self.make_optimizer, self.make_schedule = optimizer, schedule
        self.compile_model = compile
        self.stamp = stamp or {}
        self.test_prefix = "test"
        self.guard, self.progress, self.window = StepGuard(), Progress(), Window()

    @property
    def collator(self) -> Callable[[list[Row]], Any]:
        """What the loader calls. Its workers get a copy, so it must not hold the task."""
        return self.collate

    @classmethod
    def collate(cls, rows: list[Row]) -> Any:
        """Make a batch, with `examples=cls.examples(rows)`."""
        raise NotImplementedError

    def loss(self, batch: Any) -> Tensor:
        raise NotImplementedError

    def measures(self, batch: Any) -> dict[str, Tensor]:
        """What a training step logs: the loss and, if it is a sum of means, each of those."""
        return {"loss": self.loss(batch)}

    def counts(self, batch: Any) -> Counts:
        """The batch's `tokens`, and for each mean in the loss, how many things it averages."""
        raise NotImplementedError

    def evaluate(self, batch: Any, testing: bool) -> list[Answer]:
        """Update the metrics, and answer each row. Costly answers may wait until `testing`."""
        raise NotImplementedError

    def scores(self) -> dict[str, float]:
        """Compute the metrics and reset them."""
        raise NotImplementedError

    def pictures(self, records: Iterable[Answer], batch: Any) -> dict[str, Figure]:
        """Pictures of a scored split, from all its records and one of its batches."""
        return {}

    def observe(self, batches: Iterable[Any]) -> None:
        """Look over the training data once, before a new model's first step."""

    @classmethod
    def examples(cls, rows: list[Row]) -> list[Example]:
        """Empty for training rows, which carry no text."""
        return [
            Example(int(row["row"]), _shown(row), str(row[cls.learns_from or "text"]))
            for row in rows
            if "text" in row
        ]

    def setup(self, stage: str) -> None:
        for module in self.modules():
            if isinstance(module, Metric):
                module.reset()  # spawned ranks start out sharing the memory of its sums
        if self.compile_model and stage == "fit":
            self.model.compile()  # in place, so the names in a checkpoint stay the same

    def configure_model(self) -> None:
        if shard := getattr(self.trainer.strategy, "shard", None):
            shard(self.model)

    def configure_callbacks(self) -> list[Callback]:
        return [self.guard, self.progress, Pace(self.window), StopOnSignal()]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        if self.make_optimizer is None:
            raise InputError("This task was built without an optimizer, so it cannot be trained.")
        optimizer = self.make_optimizer([p for p in self.model.parameters() if p.requires_grad])
        check_sparse_gradients(self.model, optimizer, bool(self.trainer.gradient_clip_val))
        schedule = None
        if self.make_schedule is not None:
            schedule = self.make_schedule(optimizer, self.progress.total_steps(self.trainer))
        self.progress.catch_up(optimizer, schedule, self.guard.skipped)
        if schedule is None:
            return optimizer
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if not self.guard.skipped_last:
            super().lr_scheduler_step(scheduler, metric)

    def configure_gradient_clipping(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> None:
        if not self.guard.skipped_last:
            super().configure_gradient_clipping(optimizer, *args, **kwargs)

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        if not isinstance(batch, Turn):
            return batch
        self.window.enter(batch, self.counts, self.trainer)
        return batch.batch

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        measures = self.measures(batch)
        for name, value in measures.items():
            self.log(f"train/{name}", value, prog_bar=name == "loss")
        weights = self.window.weights or {"loss": 1.0}  # a loader from elsewhere gives none
        return torch.stack([x * weights[n] for n, x in measures.items() if n in weights]).sum()

    def validation_step(self, batch: Any, batch_idx: int) -> Any:
        return self._records(batch, testing=False)

    def test_step(self, batch: Any, batch_idx: int) -> Any:
        return self._records(batch, testing=True)

    def _records(self, batch: Any, testing: bool) -> list[Answer]:
        """There is no batch once this rank's part of the split has run out."""
        answers = [] if batch is None else self.evaluate(batch, testing)
        if not answers or not hasattr(batch, "examples"):
            return answers
        return [x._asdict() | answer for x, answer in zip(batch.examples, answers, strict=True)]

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores(self.test_prefix)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(self.stamp)

    def _log_scores(self, prefix: str) -> None:
        with torch.inference_mode(False):  # or the reset metrics could not serve a later fit
            scores = {f"{prefix}/{name}": score for name, score in self.scores().items()}
        # The best checkpoint's validation is no point on the learning curve.
        in_history = bool(self.loggers) and self.trainer.state.fn != "validate"
        self.log_dict(scores, logger=in_history, sync_dist=True)  # all ranks have the same already

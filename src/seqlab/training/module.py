"""The Lightning side of a task: the steps, the optimizer and the callbacks that every run has.

`tasks/base.py` has the side that you override.
"""

import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, ClassVar

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, distributed, nn, optim
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torchmetrics import Metric

from seqlab.contracts import Direction, Terms, Units
from seqlab.errors import InputError
from seqlab.nn.host import remember_batch
from seqlab.search.sampling import drawing_for
from seqlab.settings.instantiate import accepted_kwargs
from seqlab.training import lightning_internals as internals
from seqlab.training.accumulation import AccumulationStep, MicroBatch
from seqlab.training.averaging import AveragingSupport
from seqlab.training.callbacks import Pace
from seqlab.training.cost import TokenCost
from seqlab.training.decay import DecoupledDecay
from seqlab.training.guard import FiniteWeights, StepGuard
from seqlab.training.metrics import keep_in_float32
from seqlab.training.monitoring import Monitor, direction_of
from seqlab.training.resume import SeekingProgress
from seqlab.training.schedules import PlateauStepper, RunLimit, build_scheduler, timer_of
from seqlab.training.signals import StopOnSignal
from seqlab.training.terms import check_gradients_flow, reduced, weighted_sum

log = logging.getLogger(__name__)


class TrainingModule(LightningModule):
    directions: ClassVar[Mapping[str, Direction]] = {}

    def __init__(
        self,
        model: nn.Module,
        optimizer: Callable[..., Optimizer] | None,
        schedule: Callable[..., LRScheduler] | None,
        compile: bool,
    ) -> None:
        super().__init__()
        self.model = model
        self.make_optimizer, self.make_schedule = optimizer, schedule
        self.uses_config_optimizer = False  # stays so if a subclass builds its own optimizer
        self.compile_model = compile
        self.test_prefix = "test"
        self.only_predicts = False  # while the test split at hand has no answers
        self.monitored = Monitor()
        self.guard, self.progress = StepGuard(), SeekingProgress()
        self.accumulation, self.plateau_stepper = AccumulationStep(), PlateauStepper()
        self.training_cost = TokenCost(self.accumulation)
        self.run_limit = RunLimit(self.training_cost)
        self._reporters: dict[str, Any] = {}  # by figure, what has a `higher_is_better` for it

    # `Task` documents these.

    def losses(self, batch: Any) -> Terms:
        raise NotImplementedError

    def units(self, batch: Any) -> Units:
        raise NotImplementedError

    def add_samples(self, batch: Any) -> Any:
        return batch

    def evaluate(self, batch: Any, testing: bool) -> list[dict[str, Any]]:
        raise NotImplementedError

    def answers(self, batch: Any) -> list[dict[str, Any]]:
        raise NotImplementedError

    def scores(self) -> dict[str, float]:
        raise NotImplementedError

    def direction_of(self, monitor: str) -> Direction | None:
        """For a name such as val/mse. A Metric that is an attribute of that name counts too."""
        figure = monitor.partition("/")[2] or monitor
        attributes = {
            name.rpartition(".")[2]: module
            for name, module in self.named_modules()
            if isinstance(module, Metric)
        }
        return direction_of(monitor, (attributes | self._reporters).get(figure), self.directions)

    def configure_model(self) -> None:
        if shard := getattr(self.trainer.strategy, "shard", None):
            if set(self.trained_parameters()) - set(self.model.parameters()):
                raise InputError(
                    "Only the model is sharded, so the ranks would not share the task's own "
                    "parameters: move them into the model, or use trainer=ddp."
                )
            shard(self.model)

    def configure_callbacks(self) -> list[Callback]:
        """For a Trainer of your own. The commands attach these even if this is overridden."""
        return engine_callbacks(self)

    def trained_parameters(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        if (make := self.make_optimizer) is None:
            raise InputError("This task was built without an optimizer, so it cannot be trained.")
        self.uses_config_optimizer = True
        optimizer = make(self.trained_parameters(), **accepted_kwargs(make, {"task": self}))
        check_sparse_gradients(self.model, optimizer, bool(self.trainer.gradient_clip_val))
        schedule = None
        if self.make_schedule is not None:
            steps = self.progress.total_steps(self.trainer)
            is_limited = timer_of(self.trainer) or self.training_cost.limit
            schedule = build_scheduler(
                self.make_schedule,
                optimizer,
                steps,
                self.plateau_stepper,
                self.monitored,
                self.run_limit if is_limited else None,
            )
        self.progress.catch_up(optimizer, schedule, self.guard.skipped, self.plateau_stepper.replay)
        if schedule is None:
            return optimizer
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if self.guard.skipped_last:
            return
        step_once = partial(super().lr_scheduler_step, scheduler, metric)
        if scheduler is self.run_limit.scheduler:
            self.run_limit.after_step(
                self.trainer, self.global_step - self.guard.skipped, step_once
            )
        else:
            step_once()

    def configure_gradient_clipping(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> None:
        if self.guard.skipped_last:
            return
        # An override of this method may have changed the gradients since their norm was taken.
        is_changed = is_overridden("configure_gradient_clipping", self, TrainingModule)
        if is_changed or not self.guard.clip_by_known_norm(self.trainer, optimizer):
            super().configure_gradient_clipping(optimizer, *args, **kwargs)

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """The units are counted here, on the CPU, so that a GPU need not wait for them."""
        if not isinstance(batch, MicroBatch):
            if self.trainer.training:  # a loader from elsewhere
                return self._with_samples(batch, internals.batch_index(self.trainer))
            return batch
        batch = self.accumulation.with_samples(batch, self._with_samples)
        self.accumulation.enter(batch, self.units, self.trainer)
        return batch.batch

    def _with_samples(self, batch: Any, number: int) -> Any:
        with self.trainer.precision_plugin.forward_context(), self._drawing("add_samples", number):
            return self.add_samples(batch)

    def _drawing(self, hook: str, number: int) -> AbstractContextManager[None]:
        """The step's batches are numbered over all ranks, so two ranks draw as one would."""
        place = number * self.trainer.world_size + self.global_rank
        return drawing_for(hook, self.global_step, place)

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        with torch.inference_mode(False):
            moved = super().transfer_batch_to_device(batch, device, dataloader_idx)
        remember_batch(moved, batch)
        return moved

    def training_terms(self, batch: Any) -> Terms:
        terms = reduced(self.losses(batch), self.accumulation.units)
        check_gradients_flow(terms)
        return terms

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        with self._drawing("losses", batch_idx % self.trainer.accumulate_grad_batches):
            terms = self.training_terms(batch)
        if not self.accumulation.is_filler:
            self.guard.terms.add(terms, self.accumulation.units or {})
        return weighted_sum(terms, self.accumulation.weights)

    def is_fitting(self) -> bool:
        """Then a validation's answers are not written down, and only its scores count."""
        return (trainer := internals.trainer_of(self)) is not None and trainer.state.fn == "fit"

    def validation_step(self, batch: Any, batch_idx: int) -> Any:
        return self._records(batch, testing=False)

    def test_step(self, batch: Any, batch_idx: int) -> Any:
        if self.only_predicts and batch is not None:
            pairs = zip(batch.examples, self.answers(batch), strict=True)
            return [{"row": x.row, "text": x.text} | answer for x, answer in pairs]
        return self._records(batch, testing=True)

    def _records(self, batch: Any, testing: bool) -> list[dict[str, Any]]:
        """There is no batch once this rank's part of the split has run out."""
        return [] if batch is None else with_examples(batch, self.evaluate(batch, testing))

    def log_scores(self, prefix: str) -> None:
        with torch.inference_mode(False):  # or the reset metrics could not serve a later fit
            scores = {f"{prefix}/{name}": score for name, score in self.scores().items()}
        # The best checkpoint's validation is no point on the learning curve.
        in_history = bool(self.loggers) and self.trainer.state.fn != "validate"
        self.log_dict(scores, logger=in_history, sync_dist=True)  # all ranks have the same already


def with_examples(batch: Any, answers: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each answer with its row's number, text and reference, if the batch has those."""
    if not (answers and getattr(batch, "examples", None)):
        return answers
    return [x._asdict() | answer for x, answer in zip(batch.examples, answers, strict=True)]


class TaskHooks(Callback):
    """In a callback, so that a task may override these hooks without calling `super()`."""

    def setup(self, trainer: Trainer, task: Any, stage: str) -> None:
        for module in task.modules():
            if isinstance(module, Metric):
                module.reset()  # spawned ranks start out sharing the memory of its sums
        densify_for_nccl(task)
        if stage == "fit":
            _refuse_removed_hooks(type(task))
            if task.compile_model:
                task.model.compile()  # in place, so the names in a checkpoint stay the same

    def on_validation_start(self, trainer: Trainer, task: Any) -> None:
        keep_in_float32(task)

    def on_test_start(self, trainer: Trainer, task: Any) -> None:
        keep_in_float32(task)

    def on_validation_epoch_end(self, trainer: Trainer, task: Any) -> None:
        task.log_scores("val")

    def on_test_epoch_end(self, trainer: Trainer, task: Any) -> None:
        if not task.only_predicts:
            task.log_scores(task.test_prefix)


def engine_callbacks(task: TrainingModule) -> list[Callback]:
    return [
        task.guard,
        task.guard.epoch_means,
        FiniteWeights(),
        task.progress,
        AveragingSupport(),
        TaskHooks(),
        task.plateau_stepper,
        task.training_cost,
        task.run_limit,
        Pace(task.accumulation),
        StopOnSignal(),
    ]


def _refuse_removed_hooks(kind: type) -> None:
    """Training would silently go without a method that only looks like a hook."""
    for unused, hook in ("loss", "losses"), ("measures", "losses"), ("observe", "init_from_data"):
        nearest = next(x for x in kind.__mro__ if {unused, hook} & vars(x).keys())
        if hook not in vars(nearest):
            raise InputError(
                f"Training does not call {nearest.__name__}.{unused}(): move its code to {hook}(), "
                "as docs/hooks.md shows."
            )


def check_sparse_gradients(model: nn.Module, optimizer: optim.Optimizer, clipping: bool) -> None:
    tables = [m for m in model.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag)]
    sparse = {id(table.weight) for table in tables if table.sparse and table.weight.requires_grad}
    inner = optimizer.inner if isinstance(optimizer, DecoupledDecay) else optimizer
    all_sparse = all(id(parameter) in sparse for parameter in model.parameters())

    if isinstance(inner, optim.SparseAdam):
        if not all_sparse:
            raise InputError(
                "SparseAdam cannot train this model's dense layers, and on several GPUs all are: "
                "use optimizer=adagrad or optimizer=sgd."
            )
    elif sparse and (not isinstance(inner, optim.SGD | optim.Adagrad) or inner.defaults["fused"]):
        name = type(inner).__name__ + (" with fused=true" if inner.defaults.get("fused") else "")
        raise InputError(
            f"{name} cannot take sparse gradients: "
            "use optimizer=adagrad or optimizer=sgd, or set model.sparse=false."
        )
    if sparse and clipping:
        raise InputError(
            "Sparse gradients cannot be clipped: "
            "set trainer.gradient_clip_val=null, or model.sparse=false."
        )


def densify_for_nccl(model: nn.Module) -> None:
    """Only gloo can sum sparse gradients over ranks. Dense ones give the same steps."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return
    for name, table in model.named_modules():
        is_sparse = isinstance(table, nn.Embedding | nn.EmbeddingBag) and table.sparse
        if is_sparse and distributed.get_backend() != "gloo":
            log.info("%s gets dense gradients, since GPUs cannot exchange sparse ones.", name)
            table.sparse = False

"""Keep a loss or weights that are not finite out of the checkpoints and the scores."""

import logging
import math
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor
from torch.nn.parameter import is_lazy
from torch.optim import Optimizer

from seqlab.errors import DIVERGED, InputError
from seqlab.training import lightning_internals as internals
from seqlab.training.callbacks import Pace, log_number
from seqlab.training.cost import TokenCost
from seqlab.training.means import EpochMeans, TermMeans
from seqlab.training.ranks import gather, whole
from seqlab.training.terms import TOTAL

log = logging.getLogger(__name__)

PATIENCE = 50  # skipped steps in a row; far more than a dynamic loss scale needs to settle

REMEDY = "lower the learning rate, set trainer.gradient_clip_val, or use a wider trainer.precision"


class StepGuard(Callback):
    """Skips an update by dropping its gradients: optimizers and the decay then change nothing.

    The task asks `skipped_last` before it advances the schedule.
    """

    def __init__(self) -> None:
        self.skipped = self.in_a_row = 0
        self.terms = TermMeans()  # of this step's batches, read from the device with the norm
        self.epoch_means = EpochMeans()  # of the steps that were not skipped
        self._norm: Tensor | None = None
        self._gradient_count = 0

    @property
    def skipped_last(self) -> bool:
        return self.in_a_row > 0

    def on_before_backward(self, trainer: Trainer, task: LightningModule, loss: Tensor) -> None:
        # An infinite loss can have finite gradients. NaN reaches the whole accumulation window and
        # every rank, so they all come to the same decision.
        taint = torch.where(loss.isfinite(), 1.0, torch.nan)
        loss.register_hook(lambda gradient: gradient * taint.to(gradient.dtype))

    def on_before_optimizer_step(
        self, trainer: Trainer, task: LightningModule, optimizer: Optimizer
    ) -> None:
        """The gradients are unscaled by now, and not yet clipped."""
        gradients = [p.grad for p in task.parameters() if p.grad is not None]
        dense = [g.coalesce().values() if g.is_sparse else g for g in gradients]
        self._norm, self._gradient_count = torch.nn.utils.get_total_norm(dense), len(dense)
        figures = whole(self._norm), *self.terms.sums.values()
        scalars = [figure.float().reshape(()).to(task.device) for figure in figures]
        norm, *sums = torch.stack(scalars).tolist()  # a step's only wait for the device
        self.terms.sums = dict(zip(self.terms.sums, sums, strict=True))
        if math.isfinite(norm):
            self.epoch_means.add(trainer, self.terms.sums, self.terms.counts, self.terms.weights)
        for name, mean in self.terms.compute().items():
            log_number(task, f"train/{name}", mean)
            if name == TOTAL:
                internals.show_in_progress_bar(trainer, {f"train/{name}": mean})
        scaler = getattr(trainer.precision_plugin, "scaler", None)
        if math.isfinite(norm):
            self.in_a_row = 0
        else:
            task.zero_grad(set_to_none=True)
            self._count_skip(trainer.global_step, scaled=scaler is not None)
        log_number(task, "train/grad_norm", norm)
        log_number(task, "train/skipped_steps", self.skipped)
        if scaler is not None:
            task.log("train/loss_scale", scaler.scale(torch.ones((), device=task.device)))

    def clip_by_known_norm(self, trainer: Trainer, optimizer: Optimizer) -> bool:
        """False if Lightning has to clip: by value, or since the norm may no longer be right."""
        if self._norm is None or not trainer.gradient_clip_val:
            return False
        members = (parameter for group in optimizer.param_groups for parameter in group["params"])
        trained = [parameter for parameter in members if parameter.grad is not None]
        callbacks = internals.callbacks_of(trainer)
        # Pace and TokenCost run before the optimizer's step too, and never change a gradient.
        later = [
            x for x in callbacks[callbacks.index(self) + 1 :] if type(x) not in (Pace, TokenCost)
        ]
        hook = "on_before_optimizer_step"
        if (
            trainer.gradient_clip_algorithm == "value"
            or len(trained) != self._gradient_count
            or getattr(optimizer, "_step_supports_amp_scaling", False)  # which may still be scaled
            or any(is_overridden(hook, x, Callback) for x in later)
            or is_overridden(hook, trainer.lightning_module)
        ):
            return False
        torch.nn.utils.clip_grads_with_norm_(trained, trainer.gradient_clip_val, self._norm)
        return True

    def _count_skip(self, step: int, scaled: bool) -> None:
        self.skipped, self.in_a_row = self.skipped + 1, self.in_a_row + 1
        if self.in_a_row == 1:
            log.warning("Skipping step %d: its loss or its gradients are not finite.", step + 1)
        if self.in_a_row >= PATIENCE:
            raise InputError(
                f"{DIVERGED}. {PATIENCE} steps in a row had a loss or gradients that are not "
                f"finite: {'lower a fixed loss_scale.value, ' if scaled else ''}{REMEDY}."
            )

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        """Lightning calls the callbacks that save after all others."""
        loss = trainer.callback_metrics.get("val/loss")
        if trainer.state.fn == "fit" and loss is not None and not loss.isfinite():
            raise diverged(trainer, f"val/loss is {loss}")

    def state_dict(self) -> dict[str, Any]:
        return {"skipped": self.skipped, "in_a_row": self.in_a_row}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.skipped, self.in_a_row = state_dict["skipped"], state_dict.get("in_a_row", 0)


class FiniteWeights(Callback):
    """The argmax of NaN is still a class, so an accuracy would not show that a run has diverged."""

    def __init__(self) -> None:
        self._exempt: set[str] | None = None  # such as a CRF's forbidden transitions, at -inf

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._exempt = {name for name, x in _weights(module).items() if not x.isfinite().all()}

    def _check(self, trainer: Trainer, module: LightningModule) -> None:
        if self._exempt is None or trainer.state.fn != "fit":
            return
        weights, trained = _weights(module), dict(module.named_parameters())
        is_bad: dict[str, Tensor] = {}
        for name, weight in weights.items():
            if name in trained and name not in self._exempt:
                is_bad[name] = ~weight.isfinite().all()
            elif name in trained or name not in self._exempt:  # either may be infinite
                is_bad[name] = weight.isnan().any()
        on_device = [flag.to(module.device) for flag in is_bad.values()]
        flags = torch.stack(on_device).tolist() if on_device else []  # one wait for the device
        own = [name for name, flag in zip(is_bad, flags, strict=True) if flag]
        if names := [name for found in gather(trainer, own) for name in found]:
            raise diverged(trainer, f"{names[0]} is not finite")

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._check(trainer, module)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._check(trainer, module)

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self._check(trainer, module)


def _weights(module: LightningModule) -> dict[str, torch.Tensor]:
    """This rank's part of each trained parameter, and of each buffer, such as a running mean."""
    trained = {name: x for name, x in module.named_parameters() if x.requires_grad}
    tensors = (trained | dict(module.named_buffers())).items()
    return {
        name: x.to_local() if hasattr(x, "to_local") else x.detach()
        for name, x in tensors
        if not is_lazy(x) and x.is_floating_point() and x.layout == torch.strided
    }


def diverged(trainer: Trainer, sign: str) -> InputError:
    return InputError(
        f"{DIVERGED} by step {trainer.global_step}: {sign}. These weights were not "
        f"saved, and earlier checkpoints are as they were. Next time, {REMEDY}."
    )

"""Keep a non-finite loss away from the weights and the checkpoints, under every precision."""

import logging
import math
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor
from torch.optim import Optimizer

from seqlab.errors import DIVERGED, InputError
from seqlab.training import lightning_internals as internals
from seqlab.training.callbacks import Pace, log_number
from seqlab.training.divergence import REMEDY, diverged
from seqlab.training.epoch_means import EpochMeans
from seqlab.training.ranks import whole
from seqlab.training.terms import TOTAL, TermMeans

log = logging.getLogger(__name__)

PATIENCE = 50  # skipped steps in a row; far more than a dynamic loss scale needs to settle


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
        figures = (x.float().reshape(()) for x in (whole(self._norm), *self.terms.sums.values()))
        # A step's only wait for the device.
        norm, *sums = torch.stack([x.to(task.device) for x in figures]).tolist()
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
        trained = [p for x in optimizer.param_groups for p in x["params"] if p.grad is not None]
        callbacks = internals.callbacks_of(trainer)
        later = [x for x in callbacks[callbacks.index(self) + 1 :] if type(x) is not Pace]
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

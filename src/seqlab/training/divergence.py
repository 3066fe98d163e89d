"""Stop a run whose weights are no longer finite, before they are saved or scored."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch.nn.parameter import is_lazy

from seqlab.errors import DIVERGED, InputError
from seqlab.training.ranks import gather

REMEDY = "lower the learning rate, set trainer.gradient_clip_val, or use a wider trainer.precision"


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
        are_bad = [
            x.isnan().any() if name in self._exempt or name not in trained else ~x.isfinite().all()
            for name, x in weights.items()
        ]
        flags = torch.stack([x.to(module.device) for x in are_bad]).tolist() if are_bad else []
        own = [name for name, is_bad in zip(weights, flags, strict=True) if is_bad]
        own = [name for name in own if name in trained or name not in self._exempt]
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

"""TensorFloat-32: a recent NVIDIA GPU multiplies float32 matrices faster, with 10-bit mantissas."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer


class Tf32(Callback):
    """A callback, so that it also takes effect in ranks that are spawned."""

    def __init__(self, allowed: bool) -> None:
        self.allowed = allowed
        self._earlier: tuple[bool, bool] | None = None

    def setup(self, trainer: Trainer, task: LightningModule, stage: str) -> None:
        if trainer.strategy.root_device.type == "cuda":
            self._earlier = _allow(self.allowed, self.allowed)

    def teardown(self, *args: Any, **kwargs: Any) -> None:
        if self._earlier is not None:
            _allow(*self._earlier)
            self._earlier = None

    on_exception: Any = teardown


def _allow(in_products: bool, in_cudnn: bool) -> tuple[bool, bool]:
    products, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    earlier = products.allow_tf32, cudnn.allow_tf32
    products.allow_tf32, cudnn.allow_tf32 = in_products, in_cudnn
    return earlier

"""TensorFloat-32: a recent NVIDIA GPU multiplies float32 matrices faster, with 10-bit mantissas.

PyTorch has an old and a new set of flags for it, and raises when the old ones are read while the
two disagree. Lightning and the compiler still read the old ones, so both are set.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer


class Tf32(Callback):
    """A callback, so that it also takes effect in ranks that are spawned."""

    def __init__(self, allowed: bool) -> None:
        self.allowed = allowed
        self._earlier: tuple[str, list[str]] | None = None

    def setup(self, trainer: Trainer, task: LightningModule, stage: str) -> None:
        if trainer.strategy.root_device.type != "cuda":
            return
        products = "highest"
        with suppress(RuntimeError):  # the user has set only a new flag
            products = torch.get_float32_matmul_precision()
        self._earlier = products, [x.fp32_precision for x in _backends()]
        products, precision = ("high", "tf32") if self.allowed else ("highest", "ieee")
        _set_flags(products, [precision] * len(_backends()))

    def teardown(self, *args: Any, **kwargs: Any) -> None:
        if self._earlier is not None:
            _set_flags(*self._earlier)
            self._earlier = None

    on_exception: Any = teardown


def _backends() -> list[Any]:
    backends: Any = torch.backends
    return [backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul]


def _set_flags(products: str, precisions: Sequence[str]) -> None:
    torch.set_float32_matmul_precision(products)
    torch.backends.cudnn.allow_tf32 = precisions[0] == "tf32"
    for backend, precision in zip(_backends(), precisions, strict=True):
        backend.fp32_precision = precision

"""Keep the logits of `predict`, so that scoring the loss needs no second forward pass."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


class LastLogits:
    def __init__(self) -> None:
        self._kept: tuple[Any, Tensor] | None = None

    def keep(self, batch: Any, logits: Tensor) -> Tensor:
        self._kept = batch, logits.detach()
        return logits

    def take(self, batch: Any, compute: Callable[[Any], Tensor]) -> Tensor:
        """`compute` is for a `predict` that has kept none for this batch."""
        kept, self._kept = self._kept, None
        return kept[1] if kept and kept[0] is batch else compute(batch)

"""Decoupled weight decay (Loshchilov and Hutter, 2019) around any optimizer."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import torch
from torch import Tensor
from torch.optim import Optimizer

from seqlab.errors import InputError

Filter = Callable[[Tensor], bool]


def is_bias_or_norm(parameter: Tensor) -> bool:
    return parameter.ndim < 2


class DecoupledDecay(Optimizer):
    """Take the gradient at θ, shrink θ to (1 - c) θ, then let `inner` step with that gradient.

    c is `lr * weight_decay`, which around Adam is `torch.optim.AdamW`; without `scale_with_lr` it
    is `weight_decay` itself. Parameters that are `exempt`, or have no gradient, do not shrink.
    """

    def __init__(
        self,
        inner: Optimizer,
        weight_decay: float,
        scale_with_lr: bool = True,
        exempt: Filter | None = is_bias_or_norm,
    ) -> None:
        if weight_decay < 0:
            raise InputError(f"weight_decay cannot be negative, as {weight_decay} is.")
        super().__init__(inner.param_groups, inner.defaults)
        self.inner, self.exempt = inner, exempt
        self.weight_decay, self.scale_with_lr = weight_decay, scale_with_lr
        self._share_state()

    def _share_state(self) -> None:
        """Schedulers, scalers and checkpoints then act on `inner` through this object."""
        self.param_groups, self.state = self.inner.param_groups, self.inner.state

    def __getstate__(self) -> dict[str, Any]:
        own = "inner", "exempt", "weight_decay", "scale_with_lr"
        return super().__getstate__() | {name: getattr(self, name) for name in own}

    def state_dict(self) -> dict[str, Any]:
        return self.inner.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.inner.load_state_dict(state_dict)
        self._share_state()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        if closure is None:
            self._shrink()
            return self.inner.step()

        # Lightning runs forward and backward inside the closure, so the shrinking has to follow
        # it; and only its first call, since L-BFGS makes several.
        shrunk = False

        def closure_then_shrink() -> Any:
            nonlocal shrunk
            loss = closure()
            if not shrunk:
                self._shrink()
                shrunk = True
            return loss

        return self.inner.step(closure_then_shrink)

    @torch.no_grad()
    def _shrink(self) -> None:
        for group in self.param_groups:
            c = self.weight_decay * (group["lr"] if self.scale_with_lr else 1.0)
            for parameter in group["params"] if c else []:
                if parameter.grad is not None and not (self.exempt and self.exempt(parameter)):
                    parameter.mul_(1 - c)


def with_decay(
    params: Iterable[Tensor],
    inner: Callable[..., Optimizer],
    lr: float,
    weight_decay: float = 0.0,
    scale_with_lr: bool = True,
    exempt: Literal["biases_and_norms"] | None = "biases_and_norms",
    **options: Any,
) -> DecoupledDecay:
    """What the `optimizer` configs build: `inner(params, lr=lr, **options)` inside the wrapper."""
    optimizer = inner(params, lr=lr, **options)
    exempted = is_bias_or_norm if exempt else None
    return DecoupledDecay(optimizer, weight_decay, scale_with_lr, exempted)

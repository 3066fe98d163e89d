"""Decoupled weight decay (Loshchilov and Hutter, 2019) around any optimizer."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from seqlab.errors import InputError
from seqlab.ranges import NonNegativeFloat, Share
from seqlab.settings.instantiate import accepted_kwargs, parameters
from seqlab.training.parameter_groups import Group, by_layer, by_pattern

log = logging.getLogger(__name__)

Filter = Callable[[Tensor], bool]
GROUP_DECAY = "decoupled_decay"  # a group's own; `inner` would read "weight_decay" as its own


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
            decay = group.get(GROUP_DECAY, self.weight_decay)
            c = decay * (group["lr"] if self.scale_with_lr else 1.0)
            trained = (x for x in group["params"] if x.grad is not None)
            if c and (decayed := [x for x in trained if not (self.exempt and self.exempt(x))]):
                torch._foreach_mul_(decayed, 1 - c)


def with_decay(
    params: Iterable[Any],
    inner: Callable[..., Optimizer],
    lr: NonNegativeFloat,
    weight_decay: NonNegativeFloat = 0.0,
    scale_with_lr: bool = True,
    exempt: Literal["biases_and_norms"] | None = "biases_and_norms",
    groups: Mapping[str, Any] | None = None,
    layer_decay: Share | None = None,
    task: nn.Module | None = None,
    **options: Any,
) -> DecoupledDecay:
    """What the `optimizer` configs build: `inner(params, lr=lr, **options)` inside the wrapper.

    `task` holds the parameters, and so gives them their names. `inner` gets it if it asks for it.
    """
    if groups or layer_decay is not None:
        if task is None:
            raise InputError("groups and layer_decay need the parameters' names: pass task=self.")
        params = by_pattern(task, params, groups or {})
        if layer_decay is not None:
            params = by_layer(task, params, lr, layer_decay)
    params = [_with_decoupled_decay(x) if isinstance(x, dict) else x for x in params]
    options |= _without_default_decay(inner) | accepted_kwargs(inner, {"task": task})
    optimizer = inner(params, lr=lr, **options)
    exempted = is_bias_or_norm if exempt else None
    _check_groups(optimizer, groups or {}, exempted)
    return DecoupledDecay(optimizer, weight_decay, scale_with_lr, exempted)


def _with_decoupled_decay(group: Group) -> Group:
    return {GROUP_DECAY if key == "weight_decay" else key: x for key, x in group.items()}


def _without_default_decay(inner: Callable[..., Optimizer]) -> dict[str, float]:
    """AdamW's default of 0.01, or Muon's of 0.1, would come on top of the wrapper's decay."""
    is_set = "weight_decay" in getattr(inner, "keywords", {})  # as optimizer.inner.weight_decay
    return {"weight_decay": 0.0} if "weight_decay" in parameters(inner) and not is_set else {}


def _check_groups(optimizer: Optimizer, rules: Mapping[str, Any], exempt: Filter | None) -> None:
    """torch keeps any key of a group without a word, so a misspelt one would do nothing."""
    known = {"match", "weight_decay", *optimizer.defaults}
    for name, rule in rules.items():
        if unknown := set(rule or ()) - known:
            raise InputError(
                f"groups.{name}.{min(unknown)} is no setting of {type(optimizer).__name__}: "
                f"choose from {', '.join(sorted(known))}."
            )
        own = [x for x in optimizer.param_groups if f"{x.get('name')}/".startswith(f"{name}/")]
        members = [parameter for group in own for parameter in group["params"]]
        if exempt and rule and rule.get("weight_decay") and all(map(exempt, members)):
            raise InputError(
                f"groups.{name} holds only biases and norms, which are exempt from its "
                "weight_decay: set optimizer.exempt=null."
            )

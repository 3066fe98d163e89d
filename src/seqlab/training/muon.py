"""Muon (Jordan et al., 2024) for the hidden matrices, and AdamW for all other parameters."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any, Literal

import torch
from torch import Tensor, nn, optim
from torch.overrides import TorchFunctionMode

from seqlab.errors import InputError
from seqlab.ranges import NonNegativeFloat, PositiveInt, Probability

HAS_BF16 = any("bf16" in name and x for name, x in torch.cpu.get_capabilities().items())


def hidden_matrices(task: nn.Module) -> set[Tensor]:
    """All matrices but the embeddings and the output layer, which is the last to be defined."""
    by_module: dict[nn.Module, set[Tensor]] = {
        m: {x for x in m.parameters(recurse=False) if x.ndim == 2} for m in task.modules()
    }
    *_, output = (module for module, matrices in by_module.items() if matrices)
    tables = [m for m in by_module if isinstance(m, nn.Embedding | nn.EmbeddingBag)]
    spared = {x for module in (*tables, output) for x in by_module[module]}
    return {x for matrices in by_module.values() for x in matrices} - spared


class MuonWithAdamW(optim.Optimizer):
    """One optimizer to schedulers, scalers and checkpoints. It splits each group in two.

    A group's `use_muon: true` or `false` overrides the choice for its matrices.
    """

    def __init__(
        self,
        params: Iterable[Any],
        task: nn.Module,
        lr: float,
        weight_decay: float = 0.0,
        momentum: Probability = 0.95,
        nesterov: bool = True,
        ns_steps: PositiveInt = 5,
        adjust_lr_fn: Literal["original", "match_rms_adamw"] = "match_rms_adamw",
        betas: tuple[float, float] = (0.9, 0.999),
        eps: NonNegativeFloat = 1e-8,
    ) -> None:
        params, hidden = list(params), hidden_matrices(task)
        groups = params if isinstance(params[0], dict) else [{"params": params}]
        parts: dict[bool, list[dict[str, Any]]] = {True: [], False: []}
        for group in groups:
            for use_muon, kind in (True, "muon"), (False, "adamw"):
                members = [
                    x
                    for x in group["params"]
                    if (x.ndim == 2 and group.get("use_muon", x in hidden)) == use_muon
                ]
                name = f"{group['name']}/{kind}" if "name" in group else kind
                part = group | {"params": members, "name": name, "use_muon": use_muon}
                parts[use_muon] += [part] if members else []
        if not parts[True]:
            raise InputError(
                "This model has no hidden matrix for Muon to train: use optimizer=adamw."
            )

        self.muon = optim.Muon(
            parts[True],
            lr,
            weight_decay,
            momentum,
            nesterov,
            ns_steps=ns_steps,
            adjust_lr_fn=adjust_lr_fn,
        )
        # An empty group, since torch refuses an empty list.
        self.adamw = optim.AdamW(parts[False] or [{"params": []}], lr, betas, eps, weight_decay)
        defaults = self.muon.defaults | self.adamw.defaults | {"use_muon": False}
        super().__init__([*parts[True], *parts[False]], defaults)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"muon": self.muon, "adamw": self.adamw}

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for optimizer, use_muon in (self.muon, True), (self.adamw, False):
            # Anew for each step, since loading a checkpoint replaces both.
            optimizer.param_groups = [x for x in self.param_groups if x["use_muon"] == use_muon]
            optimizer.state = self.state
            is_on_cpu = any(x["params"] and x["params"][0].is_cpu for x in optimizer.param_groups)
            with _InFloat32() if use_muon and is_on_cpu and not HAS_BF16 else nullcontext():
                optimizer.step()
        return loss


class _InFloat32(TorchFunctionMode):
    """Muon orthogonalises in bfloat16, which is tens of times slower on a CPU that lacks it."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        named = [*args[1:2], (kwargs or {}).get("dtype")]  # how it casts depends on torch's version
        if func is Tensor.bfloat16 or (func is Tensor.to and torch.bfloat16 in named):
            return args[0].to(torch.float32, copy=True)
        return func(*args, **kwargs or {})

"""Run a step function over time."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import torch
from torch import Tensor

from seqlab.nn.mixed import casting_weights_once

Tensors = Tensor | tuple[Tensor, ...]
Memory = TypeVar("Memory", bound=Tensors)
Inputs = TypeVar("Inputs", bound=Tensors)
Outputs = TypeVar("Outputs", bound=Tensors)


# torch.compile would unroll the loop anew for every length. This way it compiles `step`, once.
@torch.compiler.disable(recursive=False)
def scan(
    step: Callable[[Memory, Inputs], tuple[Memory, Outputs]],
    boot: Memory,
    inputs: Inputs,
    lengths: Tensor | None = None,
    reverse: bool = False,
) -> tuple[Outputs, Memory]:
    """Compute `memory, output = step(memory, input)` for each time step, starting from `boot`.

    Inputs are (T, B, ...) and memories (B, ...). Inputs, memories and outputs may each be a tensor
    or a tuple of tensors. Beyond its entry in `lengths` (B,), a row keeps its memory and outputs
    zeros, so in reverse each row starts from `boot` at its own last step.

    Returns the outputs (T, B, ...), in the order of the inputs, and the final memory.
    """
    steps = _count_steps(inputs)
    if lengths is not None:
        _check_lengths(lengths, steps, boot)
        live = torch.arange(steps, device=lengths.device)[:, None] < lengths  # (T, B)
        # Zero gradient times NaN is NaN, so padding is cleared before `step` sees it.
        inputs = _like(inputs, [_where(live, x, x.new_zeros(())) for x in _parts(inputs)])

    # One unbind has one backward node; indexing would build a full-size gradient per step.
    slices = list(zip(*(x.unbind() for x in _parts(inputs)), strict=True))
    memory, outputs = boot, []
    with casting_weights_once() if steps > 1 else nullcontext():
        for t in reversed(range(steps)) if reverse else range(steps):
            updated, output = step(memory, _like(inputs, slices[t]))
            _check_memory(memory, updated, t)
            if lengths is not None:
                pairs = zip(_parts(updated), _parts(memory), strict=True)
                updated = _like(updated, [_where(live[t], new, old) for new, old in pairs])
            memory = updated
            outputs.append(_parts(output))

    if reverse:
        outputs.reverse()
    stacked = [torch.stack(series) for series in zip(*outputs, strict=True)]
    if lengths is not None:
        stacked = [_where(live, y, y.new_zeros(())) for y in stacked]
    return _like(output, stacked), memory


def _parts(value: Tensors) -> tuple[Tensor, ...]:
    return (value,) if isinstance(value, Tensor) else tuple(value)


def _like(template: Any, parts: Sequence[Tensor]) -> Any:
    """Undo `_parts`, keeping a named tuple's type."""
    if isinstance(template, Tensor):
        return parts[0]
    return getattr(template, "_make", tuple)(parts)


def _where(live: Tensor, value: Tensor, otherwise: Tensor) -> Tensor:
    return torch.where(live.view(*live.shape, *[1] * (value.ndim - live.ndim)), value, otherwise)


def _count_steps(inputs: Tensors) -> int:
    first, *others = _parts(inputs)
    for i, other in enumerate(others, start=1):
        if len(other) != len(first):
            raise ValueError(
                f"inputs[{i}] has {len(other)} time steps, but inputs[0] has {len(first)}"
            )
    if len(first) == 0:
        raise ValueError("inputs[0] has no time steps")
    return len(first)


def _check_lengths(lengths: Tensor, steps: int, boot: Tensors) -> None:
    for i, memory in enumerate(_parts(boot)):
        if lengths.shape != memory.shape[:1]:
            raise ValueError(
                f"lengths has shape {tuple(lengths.shape)}, but boot[{i}] has {len(memory)} rows"
            )
    if not lengths.is_meta and ((lengths < 0) | (lengths > steps)).any():
        raise ValueError(f"lengths must lie between 0 and the {steps} time steps of the inputs")


def _check_memory(before: Tensors, after: Tensors, t: int) -> None:
    old, new = _parts(before), _parts(after)
    if len(old) != len(new):
        raise ValueError(f"memory went from {len(old)} to {len(new)} tensors at step {t}")
    for i, (a, b) in enumerate(zip(old, new, strict=True)):
        if a.shape != b.shape:
            raise ValueError(
                f"memory[{i}] changed shape from {tuple(a.shape)} to {tuple(b.shape)} at step {t}"
            )

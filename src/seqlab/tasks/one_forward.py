"""Let `losses` reuse the output that `predict` has just got from the model, for the same batch.

Both hooks call the model, so scoring a batch would take two forward passes. A call of `losses` gets
a copy of the earlier output only where the model would give that output again:

- The arguments have the same values, and no attribute or weight of the task has changed since.
- On the split's first batch, both calls were made. They gave the same output, and drew no random
  numbers. That finds what the first rule cannot see, such as a global switch.
- No layer has a forward hook of the user's, which would have to be called again.

Any other call runs the model as usual.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import is_dataclass
from inspect import getmodule
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from seqlab.settings.code import is_library

MOST_CALLS = 8  # of `predict` that are kept: a search calls the model for each token


class _Call(NamedTuple):
    number: int  # among the calls of `predict`
    arguments: Any
    output: Any
    state: list[Any]  # of the task, after the call


class OneForward:
    def __init__(self) -> None:
        self._is_first_batch = True
        self._reusable: set[tuple[int, int]] = set()  # pairs of a call of `predict` and of `losses`
        self._kept: list[_Call] = []

    def start_batch(self, is_first: bool) -> None:
        self._is_first_batch, self._kept = is_first, []
        if is_first:
            self._reusable = set()

    @contextmanager
    def keeping(self, task: Any) -> Iterator[None]:
        """Around `predict`."""
        wanted = range(MOST_CALLS) if self._is_first_batch else {x for x, _ in self._reusable}

        def call(number: int, run: Callable[[], Any], arguments: Any) -> Any:
            if number not in wanted or torch.is_grad_enabled() or not _is_plain(arguments):
                return run()
            arguments, random_state = _copy(arguments), torch.get_rng_state()
            output = run()
            if _is_plain(output) and torch.equal(random_state, torch.get_rng_state()):
                self._kept.append(_Call(number, arguments, _copy(output), _state(task)))
            return output

        with _intercepting(task.model, call):
            yield

    @contextmanager
    def reusing(self, task: Any) -> Iterator[None]:
        """Around `losses`."""

        def call(number: int, run: Callable[[], Any], arguments: Any) -> Any:
            earlier = self._matching(task, arguments)
            if earlier and (earlier.number, number) in self._reusable:
                return _copy(earlier.output)
            output = run()
            may_learn = self._is_first_batch and not _has_users_hooks(task.model)
            if earlier and may_learn and _equal(earlier.output, output):
                self._reusable.add((earlier.number, number))
            return output

        try:
            with _intercepting(task.model, call):
                yield
        finally:
            self._kept = []

    def _matching(self, task: Any, arguments: Any) -> _Call | None:
        if not self._kept or torch.is_grad_enabled():
            return None
        state = _state(task)
        unchanged = (call for call in self._kept if call.state == state)
        return next((call for call in unchanged if _equal(call.arguments, arguments)), None)


@contextmanager
def _intercepting(model: nn.Module, call: Callable[..., Any]) -> Iterator[None]:
    """`model(...)` goes to `call`. It takes the place that torch has for `model.compile()`."""
    compiled, count = model._compiled_call_impl, 0

    def intercept(*args: Any, **kwargs: Any) -> Any:
        nonlocal count
        count += 1
        usual = compiled or model._call_impl
        return call(count - 1, lambda: usual(*args, **kwargs), (args, kwargs))

    model._compiled_call_impl = intercept
    try:
        yield
    finally:
        model._compiled_call_impl = compiled


class _Same:
    """Equal to another only if both hold the very same object."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: Any) -> bool:
        return self.value is other.value


def _state(task: nn.Module) -> list[Any]:
    """Differs after an attribute is set, a list is cleared, or a weight is changed in place."""
    device = next((parameter.device.type for parameter in task.parameters()), "cpu")
    state: list[Any] = [torch.is_autocast_enabled(device)]
    for module in task.modules():
        for name, value in vars(module).items():
            if isinstance(value, list | dict | set):
                state.append(len(value))
            if name != "_compiled_call_impl":
                state.append(_Same(value))
    for tensor in *task.parameters(), *task.buffers():
        state += [_Same(tensor), None if tensor.is_inference() else tensor._version]
    return state


def _has_users_hooks(model: nn.Module) -> bool:
    layers = [layer for layer in model.modules() if layer is not model]
    hooks = [x for layer in layers for x in (layer._forward_hooks, layer._forward_pre_hooks)]
    files = (getattr(getmodule(hook), "__file__", None) for own in hooks for hook in own.values())
    return not all(map(is_library, files))


def _parts(value: Any) -> list[Any]:
    """What lies within tuples, lists, dictionaries and batches, with their types and keys."""
    if isinstance(value, Mapping):
        return [type(value), *_parts(list(value.items()))]
    if isinstance(value, SimpleNamespace) or (is_dataclass(value) and hasattr(value, "__dict__")):
        return [type(value), *_parts(list(vars(value).items()))]
    if isinstance(value, list | tuple):
        return [type(value), len(value), *(part for item in value for part in _parts(item))]
    return [value]


def _is_plain(value: Any) -> bool:
    """Whether it can be copied and compared. A decoder's cache, for example, cannot."""
    return all(map(_is_plain_part, _parts(value)))


def _is_plain_part(part: Any) -> bool:
    if isinstance(part, Tensor):
        return part.layout == torch.strided and not part.is_nested
    return isinstance(part, bool | int | float | str | type | None)


def _copy(value: Any) -> Any:
    """Either hook may change a tensor in place."""
    clones = {id(part): part.clone() for part in _parts(value) if isinstance(part, Tensor)}
    return deepcopy(value, clones)


def _equal(kept: Any, other: Any) -> bool:
    def alike(one: Any, two: Any) -> bool:
        if isinstance(one, Tensor) and isinstance(two, Tensor):
            return (one.dtype, one.device, one.shape) == (two.dtype, two.device, two.shape)
        return type(one) is type(two) and one == two

    first, second = _parts(kept), _parts(other)
    if not (_is_plain(other) and len(first) == len(second) and all(map(alike, first, second))):
        return False
    # The answers are read together, so that the host waits once for a GPU.
    answers: dict[torch.device, list[Tensor]] = {}
    for one, two in zip(first, second, strict=True):
        if isinstance(one, Tensor):
            answers.setdefault(one.device, []).append((one == two).all())
    return all(torch.stack(own).all() for own in answers.values())

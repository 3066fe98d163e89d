"""Count what a piece of code would ask of a GPU, on a CPU."""

from collections import Counter
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
# These copy to the host without a dispatched operator, when the tensor is there already.
COPIES = torch.Tensor.tolist, torch.Tensor.cpu


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.waits = Counter(), []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.calls[func.overloadpacket.__name__] += 1
        if needs_values(func, args, kwargs or {}):
            self.waits.append(str(func))
        return func(*args, **kwargs or {})


def needs_values(func, args, kwargs):
    """Whether the host has to know a tensor's values: to return them, or for a result's shape."""
    if func.overloadpacket in (aten.index, aten.index_put, aten.index_put_):
        return any(x is not None and x.dtype == torch.bool for x in args[1])
    if func.overloadpacket is aten.repeat_interleave and kwargs.get("output_size") is not None:
        return False
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*func.tags})


class _Copies(TorchFunctionMode):
    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in COPIES:
            self.waits.append(func.__name__)
        return func(*args, **kwargs or {})


@contextmanager
def counting():
    with Operators() as operators, _Copies(operators.waits):
        yield operators


def per_search_step(model, search):
    """The operators and the waits from each call of `model` to the next, while `search` runs.

    The first of these steps is left out, since it also sets the cache up.
    """
    marks = []
    with (
        counting() as seen,
        model.register_forward_pre_hook(
            lambda *_: marks.append((seen.calls.total(), len(seen.waits)))
        ),
    ):
        search()
    return [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(marks[1:])]

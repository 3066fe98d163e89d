"""A device that computes on the CPU, and that is as strict as a GPU about where a tensor lies.

It raises where an operator mixes devices, has a random generator of its own, and notes each time
that the host would wait for a GPU. `install` cannot be undone, so it needs a process of its own.
"""

import traceback
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import torch
from lightning.pytorch.accelerators import AcceleratorRegistry, CPUAccelerator
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = "standin"
TRAINER = (
    f"trainer.accelerator={NAME}",
    "~trainer.strategy",
    "+trainer.strategy._target_=lightning.pytorch.strategies.SingleDeviceStrategy",
    f"+trainer.strategy.device={NAME}",
)
aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# The host needs their result, or the result's size.
READING = {aten._local_scalar_dense, aten.equal, aten.nonzero, aten.masked_select, aten.bincount}
READING |= {aten._unique2, aten.unique_dim, aten.unique_consecutive}

waits = []  # each as the function of ours that it was in
generator = torch.Generator()


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=f"{NAME}:0", **layout
        )
        self.host_values = values
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        # Under inference mode, an operator such as `item` arrives before it has been taken apart.
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        if operator.has_kernel_for_dispatch_key(composite):
            return operator._op_dk(composite, *args, **kwargs or {})
        with torch.inference_mode(args[0].is_inference()) if operator.is_view else nullcontext():
            return run(operator, *args, **kwargs or {})

    def __repr__(self):
        return f"OnDevice({self.host_values})"

    def __format__(self, form):
        return format(self.detach().cpu(), form)

    def __reduce_ex__(self, protocol):
        return self.host_values.__reduce_ex__(protocol)

    def tolist(self):
        return self.cpu().tolist()


def run(operator, *args, **kwargs):
    kind, is_copy = operator.overloadpacket, operator.overloadpacket is aten.copy_
    target = args[0].device if is_copy else kwargs.get("device")
    to_host = target is not None and target.type == "cpu"
    indices = [x for x in args[1] if x is not None] if kind in INDEXING else []
    if kind is aten._pack_padded_sequence:  # whose lengths and sizes lie on the host
        rows, sizes = operator(args[0].host_values, *args[1:])
        return OnDevice(rows), sizes
    on_host = [x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x) and x.is_cpu]
    if is_copy or kind is aten._to_copy:
        is_blocking = not (args[2:] == (True,) or kwargs.get("non_blocking"))
        must_wait = to_host or (on_host and is_blocking)
    else:
        mixed = [x for x in on_host if x.ndim and not any(x is y for y in indices)]
        if (mixed and target is None) or (indices and args[0].is_cpu):
            raise RuntimeError(f"{operator} got tensors on two devices.")
        is_sized_by_values = operator is aten.repeat_interleave.Tensor and not kwargs
        by_mask = any(x.dtype == torch.bool for x in indices)
        must_wait = kind in READING or is_sized_by_values or by_mask
    if must_wait:
        frames = [x for x in traceback.extract_stack() if "seqlab" in Path(x.filename).parts]
        waits.append(frames[-1].name if frames else str(operator))

    inner, options = tree_map_only(OnDevice, lambda x: x.host_values, (args, kwargs))
    options |= {"device": "cpu"} if target is not None and not is_copy else {}
    is_random = torch.Tag.nondeterministic_seeded in operator.tags
    with _own_generator() if is_random else nullcontext():
        result = operator(*inner, **options)
    if to_host:
        return result
    if "out" in kwargs and kwargs["out"].shape != result.shape:
        raise NotImplementedError(f"{operator} resizes its output, which this device cannot do.")
    result = tree_map_only(torch.Tensor, OnDevice, result)
    return return_and_correct_aliasing(operator, args, kwargs, result)


@contextmanager
def _own_generator():
    hosts = torch.get_rng_state()
    torch.set_rng_state(generator.get_state())
    yield
    generator.set_state(torch.get_rng_state())
    torch.set_rng_state(hosts)


class Backend(backend_registration._DummyBackendModule):
    def manual_seed_all(self, seed):
        generator.manual_seed(seed)

    def get_rng_state(self, device=None):
        return generator.get_state()

    def set_rng_state(self, state, device=None):
        generator.set_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


class _ToOtherSide(torch.autograd.Function):
    """A copy to the host or back, which counts as no wait."""

    @staticmethod
    def forward(ctx, x):
        return OnDevice(x.clone()) if x.is_cpu else x.host_values.clone()

    backward = forward


def _by_way_of_the_host(function, *args):
    """For an LSTM, whose fused cells have no kernel for a CPU. A packed batch's sizes are ints."""
    places = {x.is_cpu for x in tree_leaves(args) if torch.is_tensor(x) and x.is_floating_point()}
    if len(places) > 1:
        raise RuntimeError(f"{function.__name__} got tensors on two devices.")
    if args[0].is_cpu:
        return function(*args)
    outputs = function(*tree_map_only(OnDevice, _ToOtherSide.apply, args))
    return tuple(map(_ToOtherSide.apply, outputs))


def _move(module, *args, move=torch.nn.Module._apply, **options):
    """A parameter has to stay the same object, or tied weights would come apart."""
    before = torch.__future__.get_swap_module_params_on_conversion()
    torch.__future__.set_swap_module_params_on_conversion(True)
    try:
        return move(module, *args, **options)
    finally:
        torch.__future__.set_swap_module_params_on_conversion(before)


def _copy_from(source, target, non_blocking=False):
    """`torch.tensor(..., device=)` comes this way."""
    return run(aten.copy_.default, target, source, non_blocking)


def install():
    global library  # whose kernels would go with it
    backend_registration._setup_privateuseone_for_python_backend(NAME, Backend())
    library = torch.library.Library("aten", "IMPL")
    ranges = aten.arange.default, aten.arange.start, aten.arange.start_step
    for operator in aten.empty.memory_format, aten.empty_strided.default, *ranges:
        library.impl(operator, partial(run, operator), "PrivateUse1")
    library.impl("_copy_from", _copy_from, "PrivateUse1")
    torch.autograd.set_multithreading_enabled(False)
    torch.nn.Module._apply = _move
    for name in "lstm", "lstm_cell":
        setattr(torch._VF, name, partial(_by_way_of_the_host, getattr(torch, name)))
    AcceleratorRegistry.register(NAME, Accelerator)

"""Read a batch's masks and lengths on the host (the CPU), without waiting for a GPU.

To index with a mask, PyTorch has to know how many rows are chosen, and so waits until the GPU has
finished all earlier work. But each batch was made on the host, where the same values still lie.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from types import SimpleNamespace
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

Result = TypeVar("Result")
_ORIGINALS: Any = WeakIdKeyDictionary()  # by the tensor on the device


def uncompiled(function: Callable[..., Result]) -> Callable[..., Result]:
    """`torch.compiler.disable`, without the seconds that it takes to import the compiler."""

    @wraps(function)
    def call(*args: Any) -> Result:
        is_traced = torch.compiler.is_compiling()
        return (torch.compiler.disable(function) if is_traced else function)(*args)

    return call


def remember(moved: Tensor, original: Tensor) -> None:
    """Note that `moved` has the values of `original`, until it is changed in place."""
    if original.is_cpu and not moved.is_inference():  # an inference tensor counts no changes
        _ORIGINALS[moved] = original.detach(), moved._version


@uncompiled
def to_device(original: Tensor, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        # A copy on a CPU too, so that the same code runs there. On MPS, non_blocking is unsafe.
        moved = original.to(device, non_blocking=device.type not in ("cpu", "mps"), copy=True)
    remember(moved, original)
    return moved


@uncompiled
def on_host(x: Tensor) -> Any:
    """`x` as a NumPy array, only to be read. This waits unless `x` has come from the host."""
    original, version = _ORIGINALS.get(x, (None, None))
    if original is None or version != x._version:
        original = x.detach().cpu()
    return (original.float() if original.dtype == torch.bfloat16 else original).numpy()


def mask_where(x: Tensor, test: Callable[[Any], Any]) -> Any:
    """`test(x)`, as for `lambda x: x > 0`, worked out on the host so that it is known there."""
    return test(x) if x.is_meta else to_device(torch.from_numpy(test(on_host(x))), x.device)


def cat_on_host(*parts: Tensor) -> Tensor:
    """`torch.cat(parts)` on their device, made so that `on_host` can read it without waiting."""
    return to_device(torch.cat([torch.tensor(on_host(x)) for x in parts]), parts[0].device)


@uncompiled
def true_places(mask: Tensor) -> Tensor:
    """Where `mask.flatten()` is true."""
    return to_device(torch.from_numpy(on_host(mask).ravel().nonzero()[0]), mask.device)


def real_rows(grid: Tensor, mask: Tensor) -> Tensor:
    """`grid[mask]`: from (B, S, ...) to the N rows (N, ...) where `mask` (B, S) is true."""
    return grid.flatten(0, 1).index_select(0, true_places(mask))


def remember_batch(moved: Any, original: Any) -> None:
    copies, originals = list(_tensors(moved)), list(_tensors(original))
    # The `to` method of a user's batch may do more than move it.
    if [x.shape for x in copies] == [x.shape for x in originals]:
        for copy, tensor in zip(copies, originals, strict=True):
            remember(copy, tensor)


def _tensors(batch: Any) -> Iterator[Tensor]:
    if isinstance(batch, SimpleNamespace):
        batch = vars(batch)
    if isinstance(batch, Tensor):
        yield batch
    elif isinstance(batch, Mapping | tuple):  # a list holds a batch's examples, or its texts
        for part in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _tensors(part)

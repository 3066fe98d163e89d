"""Keep the host's copy of each batch that moves to the device, for `nn/host.py`."""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from torch import Tensor

from seqlab.nn.host import remember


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

"""Gradient checkpointing: keep each block's input alone, and run the block again later."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from seqlab.nn.dropout import in_modes

Context = Callable[[], AbstractContextManager[Any]]


def blocks_of(module: nn.Module) -> Iterator[nn.Module]:
    """The members of its outermost `nn.ModuleList`s, which is how a model holds its layers."""
    for child in module.children():
        yield from child if isinstance(child, nn.ModuleList) else blocks_of(child)


def recompute(blocks: Iterable[nn.Module], context: Context = nullcontext) -> None:
    """In place. `context` is what the model's own call sets up, which has ended by the backward."""
    for block in blocks:
        vars(block)["forward"] = partial(_checkpointed, block, context)


def _checkpointed(block: nn.Module, context: Context, *args: Any, **kwargs: Any) -> Any:
    forward = partial(type(block).forward, block, **kwargs)
    if not torch.is_grad_enabled():
        return forward(*args)
    # A loss may switch dropout off for one call, as DPO's does. The second run has to match that.
    modes = [(module, module.training) for module in block.modules()]

    def run(*inputs: Any) -> Any:
        with in_modes(modes), context():
            return forward(*inputs)

    return checkpoint(run, *args, use_reentrant=False)

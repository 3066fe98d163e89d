"""Where autocast alone would be slower than float32, or would compute in the wrong type."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel


@contextmanager
def casting_weights_once() -> Iterator[None]:
    """For a loop that uses the same weights at each step.

    Lightning turns autocast's cache off, so each step would cast them anew, and keep its copy for
    the backward pass. The cache ends with the block, or a copy made without gradients could be
    used where they are needed.
    """
    earlier = torch.is_autocast_cache_enabled()
    torch.clear_autocast_cache()
    torch.set_autocast_cache_enabled(True)
    try:
        yield
    finally:
        torch.set_autocast_cache_enabled(earlier)
        torch.clear_autocast_cache()


def recurrent(layer: nn.LSTM, inputs: Any, state: Sequence[Tensor] | None = None) -> Any:
    """`layer(inputs, state)`, in the type that autocast has been asked for.

    On CUDA, autocast runs cuDNN's recurrent layers in float16 whatever that type is. Under
    bf16-mixed there is no loss scale, so small gradients would become zero. On a CPU, the layer
    picks its kernel by the type before autocast, and the processor may then lack that kernel.
    """
    device = next(layer.parameters()).device.type
    if not torch.is_autocast_enabled(device):
        return layer(inputs, state)
    dtype = torch.get_autocast_dtype(device)
    weights = {name: x.to(dtype) for name, x in layer.named_parameters()}
    arguments = inputs.to(dtype), state and [x.to(dtype) for x in state]
    with torch.autocast(device, enabled=False), warnings.catch_warnings():
        # cuDNN warns that the cast weights do not lie in one block of memory.
        warnings.filterwarnings("ignore", "RNN module weights are not part of single")
        return torch.func.functional_call(layer, weights, arguments)


def lacks_grouped_attention(x: Tensor) -> bool:
    """In float32, a GPU's only kernel for shared keys is one that stores all scores."""
    return not x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cuda")


def without_cudnn_attention(x: Tensor) -> AbstractContextManager[Any]:
    """An H100 prefers cuDNN's attention, which plans anew for each shape of its inputs."""
    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return nullcontext() if x.is_cpu else sdpa_kernel(others)


def fused_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    **options: Any,
) -> Tensor:
    """`F.scaled_dot_product_attention`. A CPU trains it in float32, where backward is faster."""
    if options.get("enable_gqa") and lacks_grouped_attention(value):
        key, value = (x.repeat_interleave(query.size(1) // x.size(1), dim=1) for x in (key, value))
        options["enable_gqa"] = False
    is_half = query.dtype in (torch.bfloat16, torch.float16)
    if not (query.is_cpu and is_half and torch.is_grad_enabled()):
        return F.scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, **options)
    if attn_mask is not None and attn_mask.is_floating_point():
        attn_mask = attn_mask.float()
    with torch.autocast("cpu", enabled=False):
        wide = query.float(), key.float(), value.float()
        mixed = F.scaled_dot_product_attention(*wide, attn_mask, dropout_p, **options)
    return mixed.to(query.dtype)

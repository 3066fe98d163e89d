"""A linear layer that takes the faster of PyTorch's two CPU back ends."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def linear(x: Tensor, weight: Tensor) -> Tensor:
    """`F.linear`, through oneDNN for float32 inference on a CPU.

    PyTorch's default there is MKL, which leaves most of an AMD processor's speed unused.
    """
    plain_float32 = x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled(
        "cpu"
    )
    if x.is_cpu and plain_float32 and not torch.is_grad_enabled() and HAS_ONEDNN:
        return torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")
    return F.linear(x, weight)


HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")


class Linear(nn.Linear):
    """Without a bias, and with normal weights of deviation `gain / sqrt(inputs)`."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__(inputs, outputs, bias=False)
        nn.init.normal_(self.weight, std=gain * inputs**-0.5)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight)

"""A linear layer, and faster stand-ins for it when a CPU only predicts.

They call oneDNN, which PyTorch ships. Its default, MKL, leaves most of an AMD processor unused.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")
TYPICAL_ROWS = 64  # a hint for the layout of packed weights; any number of rows works
# Without VNNI the int8 kernel adds pairs of products in 16 bits, which 8-bit weights overflow.
HAS_VNNI = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_vnni", "avx_vnni"))
LARGEST_INT8_WEIGHT = 127 if HAS_VNNI else 63


class Linear(nn.Linear):
    """Without a bias, and with normal weights of deviation `gain / sqrt(inputs)`."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__(inputs, outputs, bias=False)
        nn.init.normal_(self.weight, std=gain * inputs**-0.5)

    def forward(self, x: Tensor) -> Tensor:
        return onednn_linear(x, self.weight) if suits_onednn(x) else F.linear(x, self.weight)


class PackedLinear(nn.Module):
    """The same weights, laid out once as the kernel reads them and not anew at each call."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), TYPICAL_ROWS)

    def forward(self, x: Tensor) -> Tensor:
        return onednn_linear(x, self.packed)


class Int8Linear(nn.Module):
    """Weights and inputs are rounded row by row, so one token's outliers spoil no other token."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        rounded, scales = _round_rows(weight.detach(), LARGEST_INT8_WEIGHT)
        self.packed = torch.ops.onednn.qlinear_prepack(rounded.to(torch.int8), None)
        self.scales, self.zeros = scales[:, 0], torch.zeros(len(weight), dtype=torch.long)

    def forward(self, x: Tensor) -> Tensor:
        rounded, scales = _round_rows(x, 127)
        inputs = rounded.add_(128).to(torch.uint8), 1.0, 128  # values, scale, zero point
        weights = self.packed, self.scales, self.zeros
        output: tuple = 1.0, 0, torch.float32, "none", [], ""  # float32, with no activation
        return torch.ops.onednn.qlinear_pointwise(*inputs, *weights, None, *output).mul_(scales)


def suits_onednn(x: Tensor) -> bool:
    plain = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return HAS_ONEDNN and x.is_cpu and plain and not torch.is_grad_enabled()


def onednn_linear(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight.T`, with no gradient."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")


def _round_rows(x: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    scales = x.abs().amax(dim=-1, keepdim=True).clamp_(min=1e-12).div_(largest)
    return (x / scales).round_(), scales

"""A linear layer, and faster replacements for it that serve prediction on a CPU.

They call oneDNN, which PyTorch ships. Its default, MKL, leaves most of an AMD processor unused.
These operators are private, so a PyTorch may lack one. Public ones then take its place.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

PRIVATE_OPERATORS = {
    "product": ["mkldnn._linear_pointwise"],
    "packing": ["mkldnn._linear_pointwise", "mkldnn._reorder_linear_weight"],
    "bf16": ["mkldnn._is_mkldnn_bf16_supported"],
    "int8": ["onednn.qlinear_prepack", "onednn.qlinear_pointwise"],
}


def has_operators(use: str) -> bool:
    names = (name.split(".") for name in PRIVATE_OPERATORS[use])
    return all(hasattr(getattr(torch.ops, library), name) for library, name in names)


HAS_ONEDNN = has_operators("product")
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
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


class TunedLinear(nn.Linear):
    """An `nn.Linear` that predicts with a faster kernel, where a CPU has one."""

    def forward(self, x: Tensor) -> Tensor:
        if x.dtype != self.weight.dtype and not torch.is_autocast_enabled(x.device.type):
            bias = None if self.bias is None else self.bias.to(x.dtype)
            return F.linear(x, self.weight.to(x.dtype), bias)  # a frozen weight, in bfloat16
        if not only_predicts_in_float32(x) or type(self.weight) is not nn.Parameter:
            return super().forward(x)
        if HAS_ONEDNN and HAS_AVX512:  # which MKL does not use on an AMD processor
            return onednn_linear(x, self.weight, self.bias)
        if not 1 < x[..., 0].numel() <= TYPICAL_ROWS:
            return super().forward(x)
        # With few rows, as in a search, MKL is up to twice as fast if the weights come first.
        product = (self.weight @ x.reshape(-1, x.size(-1)).T).T.contiguous()
        return (product if self.bias is None else product.add_(self.bias)).view(*x.shape[:-1], -1)


class PackedLinear(nn.Module):
    """The same weights, laid out once as the kernel reads them and not anew at each call."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.packed = weight.detach()
        if has_operators("packing"):
            self.packed = torch.ops.mkldnn._reorder_linear_weight(self.packed, TYPICAL_ROWS)

    def forward(self, x: Tensor) -> Tensor:
        return onednn_linear(x, self.packed)


class Int8Linear(nn.Module):
    """Weights and inputs are rounded row by row, so one token's outliers spoil no other token."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.packed, scales = _round_rows(weight, LARGEST_INT8_WEIGHT)
        self.scales, self.zeros = scales[:, 0], torch.zeros(len(weight), dtype=torch.long)
        # The kernel is fastest on unsigned inputs, so they get 128 added. This takes it out again.
        self.offsets = -128 * self.packed.sum(dim=1) * self.scales
        self.is_packed = has_operators("int8")
        if self.is_packed:
            self.packed = torch.ops.onednn.qlinear_prepack(self.packed, None)

    def forward(self, x: Tensor) -> Tensor:
        rounded, scales = _round_rows(x, 127)
        if not self.is_packed:
            return F.linear(rounded.float(), self.packed.float()) * self.scales * scales
        inputs = rounded.view(torch.uint8).add_(128), 1.0, 0  # values, scale, zero point
        weights = self.packed, self.scales, self.zeros, self.offsets
        output: tuple = 1.0, 0, torch.float32, "none", [], ""  # float32, with no activation
        return torch.ops.onednn.qlinear_pointwise(*inputs, *weights, *output).mul_(scales)


class StandardisedInt8Linear(Int8Linear):
    """For an output layer. A few of its columns are far larger than the rest, or far from zero on
    average, and would set every row's scale. So each column is standardised before rounding.
    """

    def __init__(self, weight: Tensor) -> None:
        deviations, means = torch.std_mean(weight.detach(), dim=0)
        super().__init__((weight - means) / deviations.clamp_(min=1e-12))
        self.deviations, self.means = deviations, means[None]

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x * self.deviations).add_(F.linear(x, self.means))


def int8_linear(weight: Tensor) -> Int8Linear:
    """Standardising takes more passes, which cost little only if the outputs are many."""
    outputs, inputs = weight.shape
    return (StandardisedInt8Linear if outputs > 12 * inputs else Int8Linear)(weight)


def only_predicts_in_float32(x: Tensor) -> bool:
    """Whether `x` is float32 on a CPU, with no gradient wanted, as oneDNN's path needs."""
    plain = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return x.is_cpu and plain and not torch.is_grad_enabled()


def suits_onednn(x: Tensor) -> bool:
    return HAS_ONEDNN and only_predicts_in_float32(x)


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T`, with no gradient."""
    if not HAS_ONEDNN:
        return F.linear(x, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def _round_rows(x: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """As int8, with each row's scale."""
    x = x.detach()
    work = x.abs()
    scales = work.amax(dim=-1, keepdim=True).clamp_(min=1e-12).div_(largest)
    return torch.div(x, scales, out=work).round_().to(torch.int8), scales

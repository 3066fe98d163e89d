"""Prepare a trained model for prediction, at the precision that was asked for."""

import logging

import torch
from torch import nn

from seqlab.errors import InputError
from seqlab.nn.linear import Linear, PackedLinear, has_operators, int8_linear
from seqlab.ranges import Precision

log = logging.getLogger(__name__)
DTYPES = {"bf16-true": torch.bfloat16, "16-true": torch.float16}


def for_inference(model: nn.Module, device: torch.device, precision: Precision) -> None:
    """In place. On a CPU the model can afterwards be neither trained, moved nor saved."""
    dtype = DTYPES.get(precision, torch.float32)
    model.eval().to(device, dtype)
    names = [name for name, module in model.named_modules() if isinstance(module, Linear)]
    on_cpu = device.type == "cpu"
    if precision == "int8" and not (on_cpu and names):
        raise InputError(
            "precision=int8 needs the layers of nn/linear.py, and a CPU with oneDNN: use 32-true "
            "or bf16-true."
        )
    if precision == "int8" and not has_operators("int8"):
        log.warning("This PyTorch lacks oneDNN's int8 operators, so int8 is slower than 32-true.")
    if on_cpu and _can_pack(dtype):
        stand_in = int8_linear if precision == "int8" else PackedLinear
        for name in names:  # one at a time, so memory never doubles
            model.set_submodule(name, stand_in(model.get_parameter(f"{name}.weight")))


def _can_pack(dtype: torch.dtype) -> bool:
    if dtype == torch.bfloat16:
        return has_operators("bf16") and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return dtype == torch.float32

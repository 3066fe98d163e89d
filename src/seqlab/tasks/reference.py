"""The reference model of DPO and of a KL term: the model as it was when its run started."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.func import functional_call

from seqlab.errors import InputError


class Reference:
    """It is the model itself, with the `base` in place of the weights that are trained.

    A weight that the base lacks is 0, which switches an adapter off. With an empty base, the
    reference so finds all tokens equally likely.
    """

    def __init__(self, model: nn.Module, base: Mapping[str, Tensor]) -> None:
        trained = ((name, x) for name, x in model.named_parameters() if x.requires_grad)
        self.model = model
        self.weights = {
            name: base[name].clone() if name in base else torch.zeros_like(x) for name, x in trained
        }

    @torch.no_grad()
    def __call__(self, *inputs: Tensor) -> Tensor:
        if any(hasattr(x, "full_tensor") for x in self.model.parameters()):
            raise InputError("The reference model cannot be sharded: use trainer=ddp.")
        self.weights = {x: y.to(self.model.get_parameter(x)) for x, y in self.weights.items()}
        return functional_call(self.model, self.weights, inputs)

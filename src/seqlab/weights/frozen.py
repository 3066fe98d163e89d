"""Refuse to start with a frozen weight that was never loaded, and so would stay random."""

from collections.abc import Collection

import torch
from torch import nn

from seqlab.errors import InputError
from seqlab.settings.compare import Config
from seqlab.settings.instantiate import instantiate
from seqlab.weights.matching import module_names


def refuse_random_frozen(model: nn.Module, architecture: Config, fresh: Collection[str]) -> None:
    """`fresh` names the weights that the model's constructor has set."""
    frozen = {name: x for name, x in model.named_parameters() if not x.requires_grad}
    if not (suspects := [name for name in frozen if name in fresh]):
        return
    # A constructor may load or compute a table itself. That comes out the same a second time.
    with torch.random.fork_rng(devices=[]):
        again = instantiate(architecture, "model").state_dict()
    if random := [name for name in suspects if not torch.equal(frozen[name], again[name])]:
        raise InputError(
            f"These weights are frozen but were never loaded, so they would stay random: "
            f"{module_names(random):.200}. Train them, or have init_from= load them, which needs "
            "the names that they have there. If they are meant to be random, make them buffers."
        )

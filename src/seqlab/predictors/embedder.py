"""Answer with the mean of an encoder's states over a text's tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from seqlab.contracts import Encodes, implements
from seqlab.errors import InputError
from seqlab.nn.sequences import Ids, concatenate
from seqlab.predictors.base import Answer


@dataclass
class Embedder:
    model: nn.Module

    def __call__(self, sources: Sequence[Ids], texts: Sequence[str] = ()) -> list[Answer]:
        device = next(self.model.parameters()).device
        if not implements(self.model, Encodes):
            raise InputError(
                f"{type(self.model).__name__} has no states to embed a text with: give it a method "
                "token_states(ids, lengths), as contracts.py describes."
            )
        states, mask = self.model.token_states(*(x.to(device) for x in concatenate(sources)))
        sums = states.float().masked_fill(~mask.bool()[..., None], 0).sum(dim=1)
        means = sums / mask.sum(dim=1, keepdim=True).clamp(min=1)  # (B, H)
        return [{"prediction": row} for row in means.cpu()]

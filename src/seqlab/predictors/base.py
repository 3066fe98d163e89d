"""What prediction asks of a trained model."""

from collections.abc import Sequence
from typing import Any, Protocol

from torch import nn

from seqlab.nn.sequences import Ids

Answer = dict[str, Any]  # JSON values, with the answer itself as a string under "prediction"


class Predictor(Protocol):
    model: nn.Module

    def __call__(self, sources: Sequence[Ids], texts: Sequence[str]) -> list[Answer]:
        """Answer a batch of texts, given their ids, on the model's device."""

"""What prediction asks of a trained model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor, nn

from seqlab.errors import InputError
from seqlab.nn.sequences import Ids

Answer = dict[str, Any]  # JSON values, with the answer itself under "prediction"


class Predictor(Protocol):
    model: nn.Module

    def __call__(self, sources: Sequence[Ids], texts: Sequence[str]) -> list[Answer]:
        """Answer a batch of texts, given their ids, on the model's device."""


@dataclass
class Headless:
    """For a pretrained model that can embed a text, and has no head to answer with."""

    model: nn.Module
    refusal: str

    def __call__(self, sources: Sequence[Ids], texts: Sequence[str]) -> list[Answer]:
        raise InputError(self.refusal)


def as_answers(predictions: Tensor | Sequence[Any]) -> list[Answer]:
    """From what a task's `predict` returns."""
    rows = predictions.tolist() if isinstance(predictions, Tensor) else predictions
    return [row if isinstance(row, dict) else {"prediction": row} for row in rows]

"""The form of an answer."""

from collections.abc import Sequence
from typing import Any, Protocol

from torch import Tensor, nn

Answer = dict[str, Any]  # JSON values, with the answer itself under "prediction"


class Predictor(Protocol):
    """A helper of a task's `predict`, such as the beam search with its settings."""

    model: nn.Module


def as_answers(predictions: Tensor | Sequence[Any]) -> list[Answer]:
    """From what a task's `predict` returns."""
    rows = predictions.tolist() if isinstance(predictions, Tensor) else predictions
    return [row if isinstance(row, dict) else {"prediction": row} for row in rows]

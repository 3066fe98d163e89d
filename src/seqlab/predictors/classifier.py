"""Answer with a label's name and the probability of each."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from seqlab.predictors.base import Answer


@dataclass
class Classifier:
    model: nn.Module  # (ids (N,), lengths (B,)) -> logits (B, classes)
    labels: Sequence[str]

    def answers(self, logits: Tensor) -> list[Answer]:
        best, rows = logits.argmax(dim=-1).tolist(), logits.float().softmax(dim=-1).tolist()
        return [
            {"prediction": self.labels[i], "probabilities": dict(zip(self.labels, p, strict=True))}
            for i, p in zip(best, rows, strict=True)
        ]

"""Give each text one label."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn.functional import cross_entropy
from torchmetrics.classification import MulticlassStatScores

from seqlab.errors import InputError
from seqlab.nn.sequences import concatenate
from seqlab.outputs.pictures import heatmap
from seqlab.predictors.base import Answer
from seqlab.predictors.classifier import Classifier
from seqlab.tasks.base import Example, Row, Task
from seqlab.tasks.means import Mean
from seqlab.training.accumulation import Counts


class Batch(NamedTuple):
    ids: Tensor  # (N,), the texts end to end
    lengths: Tensor  # (B,)
    labels: Tensor  # (B,)
    examples: list[Example]


class Classification(Task):
    learns_from = "label"

    def __init__(self, predictor: Classifier, label_smoothing: float = 0.0, **options: Any) -> None:
        super().__init__(predictor, **options)
        if len(predictor.labels) < 2:
            raise InputError(
                f"The training split has only the label {predictor.labels}, and a classifier needs "
                "two: check data.label_column."
            )
        self.classifier, self.label_smoothing = predictor, label_smoothing
        self.mean_loss = Mean()
        self.tally = MulticlassStatScores(len(predictor.labels), average=None)

    @classmethod
    def collate(cls, rows: list[Row]) -> Batch:
        labels = torch.tensor([int(row["label_id"]) for row in rows])
        return Batch(*concatenate([row["source_ids"] for row in rows]), labels, cls.examples(rows))

    def observe(self, batches: Iterable[Batch]) -> None:
        if count := getattr(self.model, "count", None):
            count((batch.ids, batch.lengths, batch.labels) for batch in batches)

    def loss(self, batch: Batch) -> Tensor:
        logits = self.model(batch.ids, batch.lengths)
        return cross_entropy(logits, batch.labels, label_smoothing=self.label_smoothing)

    def counts(self, batch: Batch) -> Counts:
        return {"tokens": len(batch.ids), "loss": len(batch.labels)}

    def evaluate(self, batch: Batch, testing: bool) -> list[Answer]:
        logits = self.model(batch.ids, batch.lengths)
        self.mean_loss.update(cross_entropy(logits, batch.labels, reduction="none"))
        self.tally.update(logits.argmax(dim=-1), batch.labels)
        return self.classifier.answers(logits)

    def pictures(self, records: Iterable[Answer], batch: Batch) -> dict[str, Figure]:
        labels = self.classifier.labels
        ids, matrix = {x: i for i, x in enumerate(labels)}, np.zeros((len(labels),) * 2, dtype=int)
        for record in records:
            matrix[ids[record["reference"]], ids[record["prediction"]]] += 1
        return {"confusion": heatmap(matrix, labels, labels, "reference", "prediction")}

    def scores(self) -> dict[str, float]:
        hits, false_alarms, _, _, support = self.tally.compute().T
        predicted = hits + false_alarms
        per_class = {
            "precision": hits / predicted.clamp(min=1),
            "recall": hits / support.clamp(min=1),
            "f1": 2 * hits / (predicted + support).clamp(min=1),
            "support": support,
        }
        scores = {
            "loss": self.mean_loss.compute(),
            "acc": hits.sum() / support.sum(),
            # Like scikit-learn, leave out a class that neither occurs nor is predicted.
            "macro_f1": per_class["f1"][predicted + support > 0].mean(),
        }
        for i, label in enumerate(self.classifier.labels):
            scores |= {f"{name}/{label}": values[i] for name, values in per_class.items()}
        self.mean_loss.reset()
        self.tally.reset()
        return {name: float(score) for name, score in scores.items()}

"""Give each text one label."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn.functional import cross_entropy

from seqlab.contracts import CountsFeatures, Loss, Terms, Units, implements
from seqlab.data.batch import Batch, Row
from seqlab.data.fields import Label, Pair, Text
from seqlab.errors import InputError
from seqlab.nn.host import on_host, to_device
from seqlab.outputs.pictures import heatmap
from seqlab.predictors.base import Answer
from seqlab.predictors.classifier import Classifier
from seqlab.ranges import Probability
from seqlab.tasks.base import Task
from seqlab.tasks.classification.metrics import ClassScores, Matthews
from seqlab.tasks.last_logits import LastLogits
from seqlab.training.metrics import update_metric


class Classification(Task):
    fields = {"text": Text(), "pair": Pair(), "label": Label(for_scores="add task=regression")}
    named_metrics = {"acc": None, "macro_f1": None, "mcc": Matthews}
    directions = dict.fromkeys(["acc", "macro_f1", "precision", "recall", "f1"], "max")
    loss_settings = ("label_smoothing",)

    def __init__(
        self, predictor: Classifier, label_smoothing: Probability = 0.0, **options: Any
    ) -> None:
        if len(predictor.labels) < 2:
            raise InputError(
                f"The training split has only the label {predictor.labels}, and a classifier needs "
                "two: check data.label_column."
            )
        options.setdefault("learned", {"label": predictor.labels})
        super().__init__(predictor, **options)
        self.classifier, self.label_smoothing = predictor, label_smoothing
        self.own_metrics, self.last_logits = [ClassScores(predictor.labels)], LastLogits()

    @classmethod
    def collate(cls, rows: list[Row]) -> Batch:
        """With `ids` (total_tokens,), which is all texts concatenated, `lengths` and `labels`."""
        batch: Batch = super().collate(rows)
        batch.ids, batch.lengths = batch.text
        batch.labels = getattr(batch, "label", torch.empty(0))  # rows to predict have none
        return batch

    def init_from_data(self, batches: Iterable[Batch]) -> None:
        if implements(self.model, CountsFeatures):
            self.model.count((batch.ids, batch.lengths, batch.labels) for batch in batches)

    def logits(self, batch: Batch) -> Tensor:
        """(B, classes)."""
        return self.model(batch.ids, batch.lengths)

    def losses(self, batch: Batch) -> Terms:
        mean = cross_entropy(self.logits(batch), batch.labels, label_smoothing=self.label_smoothing)
        return {"cross_entropy": Loss(mean, per="example")}

    def units(self, batch: Batch) -> Units:
        return {"example": len(batch.labels), "token": len(batch.ids)}

    def predict(self, batch: Batch) -> list[Answer]:
        return self.classifier.answers(self.last_logits.keep(batch, self.logits(batch)))

    def evaluate(self, batch: Batch, testing: bool) -> list[Answer]:
        """The loss is plain cross-entropy, whatever `losses` adds, so that methods compare."""
        answers = self.answers(batch)
        logits = self.last_logits.take(batch, self.logits)
        guesses = to_device(self._ids_of(answers), logits.device)
        self.update_loss(cross_entropy(logits, batch.labels, reduction="none"))
        names = ({"reference": self.classifier.labels[i]} for i in on_host(batch.labels))
        records = self.scored(batch, [x | name for x, name in zip(answers, names, strict=True)])
        for metric in self.metric_collection.values():
            inputs = _inputs_for(metric, logits.float().softmax(dim=-1), guesses, batch.labels)
            update_metric(metric, *inputs, records=records)
        return records

    def _ids_of(self, answers: list[Answer]) -> Tensor:
        ids = {label: i for i, label in enumerate(self.classifier.labels)}
        if others := [x["prediction"] for x in answers if x["prediction"] not in ids]:
            raise InputError(f"predict has to return a label's name, and gave {others[0]!r}.")
        return torch.tensor([ids[x["prediction"]] for x in answers])

    def pictures(self, records: Iterable[Answer], batch: Batch) -> dict[str, Figure]:
        labels = self.classifier.labels
        ids, matrix = {x: i for i, x in enumerate(labels)}, np.zeros((len(labels),) * 2, dtype=int)
        for record in records:
            matrix[ids[record["reference"]], ids[record["prediction"]]] += 1
        return {"confusion": heatmap(matrix, labels, labels, "reference", "prediction")}


def _inputs_for(
    metric: Any, probabilities: Tensor, guesses: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor]:
    """Probabilities (B, classes) and labels, unless the metric's kind takes something else."""
    ancestors = [x for x in type(metric).__mro__ if x.__module__.startswith("torchmetrics.")]
    if any(x.__name__.startswith("Binary") for x in ancestors):
        if probabilities.size(1) != 2:
            raise InputError(
                f"{type(metric).__name__} is for two labels, and the data has "
                f"{probabilities.size(1)}: use its Multiclass version."
            )
        return probabilities[:, 1], labels
    kind = ancestors[0].__module__.split(".")[1] if ancestors else None
    if kind == "regression":
        return guesses.float(), labels.float()
    return guesses if kind in ("clustering", "nominal") else probabilities, labels

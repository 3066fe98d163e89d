"""Give each text any number of labels. B is the number of texts, and C of labels."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torchmetrics import Metric

from seqlab.contracts import CountsFeatures, Loss, Terms, TextClassifier, implements
from seqlab.data.batch import Batch
from seqlab.data.fields import Pair, Text
from seqlab.data.label_sets import Labels
from seqlab.errors import InputError
from seqlab.nn.host import on_host
from seqlab.predictors.base import Answer
from seqlab.ranges import Probability
from seqlab.tasks.base import Task
from seqlab.tasks.last_logits import LastLogits
from seqlab.tasks.multilabel.metrics import LabelSetScores

STEPS = 100  # a threshold is one of 0.00, 0.01, ..., 0.99, and is held as that number of steps


class Tally(Metric):
    """For each label, how many wrong (0) and right (1) texts have each step of probability."""

    full_state_update = False
    counts: Tensor

    def __init__(self, num_labels: int) -> None:
        super().__init__()
        self.add_state("counts", torch.zeros(2, num_labels, STEPS, dtype=torch.long), "sum")

    def update(self, steps: Tensor, marks: Tensor) -> None:
        labels = torch.arange(marks.size(1), device=marks.device).expand_as(marks)
        self.counts.index_put_((marks, labels, steps), torch.ones_like(marks), accumulate=True)

    def compute(self) -> Tensor:
        """False alarms and hits under each threshold, (2, C, STEPS)."""
        return self.counts.flip(-1).cumsum(-1).flip(-1)


class MultiLabel(Task):
    """The model is any classifier. Each of its outputs is the logit of one label."""

    fields = {"text": Text(), "pair": Pair(), "label": Labels()}
    directions = dict.fromkeys(["micro_f1", "macro_f1", "precision", "recall", "f1"], "max")
    fixed_settings = "threshold", "balance"
    positive_weights: Tensor  # (C,)
    thresholds: Tensor  # (C,), in steps

    def __init__(
        self,
        threshold: Literal["macro_f1", "micro_f1", "per_label"]
        | Probability
        | list[Probability] = "macro_f1",
        balance: Probability = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if not implements(self.model, TextClassifier):
            raise InputError(
                f"{type(self.model).__name__} has no forward(ids, lengths): add a model= that is "
                "a classifier."
            )
        self.labels: list[str] = self.learned["label"]
        if not self.labels:
            raise InputError("No row of the training split has a label: check data.label_column.")
        self.rule = threshold if isinstance(threshold, str) else None
        self.balance = balance
        self.register_buffer("positive_weights", torch.ones(len(self.labels)))
        self.register_buffer("thresholds", _in_steps(0.5 if self.rule else threshold, self.labels))
        self.own_metrics, self.tally = [LabelSetScores(self.labels)], Tally(len(self.labels))
        self.last_logits = LastLogits()

    @classmethod
    def exported_settings(cls, own_weights: Mapping[str, Tensor]) -> dict[str, Any]:
        thresholds = [steps / STEPS for steps in own_weights["thresholds"].tolist()]
        return {"problem_type": "multi_label_classification", "thresholds": thresholds}

    def init_from_data(self, batches: Iterable[Batch]) -> None:
        if implements(self.model, CountsFeatures):
            self.model.count((*batch.text, batch.label) for batch in batches)

    def start_from_data(self, batches: Iterable[Batch], fresh: Collection[str]) -> None:
        """Weigh the labels, and start a new output bias at their odds (Lin et al., 2017).

        From a bias of zero, the first steps would train the whole model to predict no label.
        """
        yes = no = torch.ones(len(self.labels))
        for batch in batches:
            yes, no = yes + batch.label.sum(dim=0), no + (1 - batch.label).sum(dim=0)
        self.positive_weights.copy_((no / yes) ** self.balance)
        name, last = [*self.model.named_parameters()][-1]
        if name in fresh and name.endswith("bias") and last.shape == yes.shape:
            last.detach().copy_((self.positive_weights * yes / no).log())

    def logits(self, batch: Batch) -> Tensor:
        return self.model(batch.text.ids, batch.text.lengths).float()  # (B, C)

    def losses(self, batch: Batch) -> Terms:
        logits, weight = self.logits(batch), self.positive_weights.float()
        mean = binary_cross_entropy_with_logits(logits, batch.label.float(), pos_weight=weight)
        return {"cross_entropy": Loss(mean, per="example")}

    def predict(self, batch: Batch) -> list[Answer]:
        probabilities = self.last_logits.keep(batch, self.logits(batch)).sigmoid()
        chosen = (_steps(probabilities) >= self.thresholds).tolist()
        return [
            {
                "prediction": [name for name, yes in zip(self.labels, marks, strict=True) if yes],
                "probabilities": dict(zip(self.labels, row, strict=True)),
            }
            for marks, row in zip(chosen, probabilities.tolist(), strict=True)
        ]

    def evaluate(self, batch: Batch, testing: bool) -> list[Answer]:
        answers = self.answers(batch)
        logits, marks = self.last_logits.take(batch, self.logits), batch.label
        probabilities = logits.sigmoid()
        self.update_loss(binary_cross_entropy_with_logits(logits, marks.float(), reduction="none"))
        if self._chooses_thresholds():
            self.tally.update(_steps(probabilities), marks)
        # The references in the order of the labels, as the predictions are.
        references = (
            [x for x, yes in zip(self.labels, row, strict=True) if yes] for row in on_host(marks)
        )
        pairs = zip(answers, references, strict=True)
        records = self.scored(batch, [x | {"reference": names} for x, names in pairs])
        self.update_metrics(probabilities, marks, records=records)
        return records

    def _chooses_thresholds(self) -> bool:
        """Only validation within training does, and the checkpoint that follows keeps them."""
        return bool(self.rule) and self.is_fitting() and not self.trainer.sanity_checking

    def scores(self) -> dict[str, float]:
        scores = super().scores()
        if self._chooses_thresholds():
            scores |= self._choose_thresholds()
        steps = self.thresholds.tolist()
        if self.rule == "per_label" or len(set(steps)) > 1:
            pairs = zip(self.labels, steps, strict=True)
            return scores | {f"threshold/{label}": step / STEPS for label, step in pairs}
        return scores | {"threshold": steps[0] / STEPS}

    def _choose_thresholds(self) -> dict[str, float]:
        """Set the best thresholds, and return the scores under them. Ties go towards 0.5."""
        false_alarms, hits = self.tally.compute().tolist()
        self.tally.reset()

        def figures_under(steps: list[int]) -> dict[str, float]:
            sums: Counter[Any] = Counter()
            for i, (label, step) in enumerate(zip(self.labels, steps, strict=True)):
                sums["hits", label], sums["support", label] = hits[i][step], hits[i][0]
                sums["predicted", label] = hits[i][step] + false_alarms[i][step]
            return self.own_metrics[0].figures(sums)

        candidates = sorted(range(STEPS), key=lambda step: abs(step - STEPS / 2))
        tried = {step: figures_under([step] * len(self.labels)) for step in candidates}
        names = [f"f1/{x}" if self.rule == "per_label" else str(self.rule) for x in self.labels]
        best = [max(tried, key=lambda step: round(tried[step][name], 12)) for name in names]
        self.thresholds.copy_(torch.tensor(best))
        return figures_under(best)


def _steps(probabilities: Tensor) -> Tensor:
    return (probabilities.nan_to_num().double() * STEPS).long().clamp(max=STEPS - 1)


def _in_steps(threshold: Any, labels: list[str]) -> Tensor:
    given = threshold if isinstance(threshold, list) else [threshold] * len(labels)
    steps = [round(x * STEPS, 6) for x in given]
    if len(steps) != len(labels) or not set(steps) <= set(range(STEPS)):
        raise InputError(
            f"task.threshold={threshold} has to be one of 0.00, 0.01, ..., 0.99, or a list of "
            f"{len(labels)} such numbers."
        )
    return torch.tensor(steps, dtype=torch.long)

"""A classifier's scores."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from seqlab.tasks.label_counts import COUNTS, figures_by_label, label_counts
from seqlab.tasks.metrics import SummedMetric, ratio

SMALLEST = 1e-38  # of float32's probabilities


class ClassScores(SummedMetric):
    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        self.labels = labels

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        return label_counts([record["prediction"]], [record["reference"]])

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        by_label = figures_by_label(sums, self.labels)
        hits, _, rows = (sum(sums[name, x] for x in self.labels) for name in COUNTS)
        # Like scikit-learn, leave out a class that neither occurs nor is predicted.
        present = [x for x in self.labels if sums["predicted", x] or sums["support", x]]
        macro_f1 = ratio(sum(by_label[f"f1/{x}"] for x in present), len(present))
        return {"acc": ratio(hits, rows), "macro_f1": macro_f1} | by_label


class Matthews(SummedMetric):
    """For any number of classes (Gorodkin, 2004)."""

    higher_is_better = True

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        return label_counts([record["prediction"]], [record["reference"]])

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        labels = sorted({label for _, label in sums})
        hits, predicted, support = ([sums[name, x] for x in labels] for name in COUNTS)
        rows = sum(support)
        covariance = sum(hits) * rows - sum(x * y for x, y in zip(predicted, support, strict=True))
        spreads = (rows**2 - sum(x**2 for x in counts) for counts in (predicted, support))
        return {"mcc": ratio(covariance, math.sqrt(math.prod(spreads)))}


class LogLoss(SummedMetric):
    """The cross-entropy of stored probabilities. The task itself has the more exact logits."""

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        chance = record["probabilities"].get(record["reference"], 0.0)
        return {"nats": -math.log(max(chance, SMALLEST)), "rows": 1}

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        return {"loss": ratio(sums["nats"], sums["rows"])}


def metrics_of(records: list[dict[str, Any]], signature: str) -> list[SummedMetric]:
    probabilities = records[0].get("probabilities")
    if isinstance(probabilities, dict) and isinstance(records[0].get("reference"), str):
        return [ClassScores(list(probabilities)), Matthews(), LogLoss()]
    return []


def fault_of(record: dict[str, Any]) -> tuple[str, float, float]:
    is_wrong = record["prediction"] != record["reference"]
    return "confidence", record["probabilities"][record["prediction"]] if is_wrong else 0.0, 0.0

"""A multi-label model's scores."""

from collections.abc import Mapping, Sequence
from typing import Any

from seqlab.tasks.label_counts import f1_of, figures_by_label, label_counts
from seqlab.tasks.metrics import SummedMetric


class LabelSetScores(SummedMetric):
    """As in scikit-learn, macro F1 has a 0 for a label that neither occurs nor is predicted."""

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        self.labels = labels

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        # "rows" keeps the sums from being empty, and so unreported, when no row has any label.
        return label_counts(record["prediction"], record["reference"]) | {"rows": 1}

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        by_label = figures_by_label(sums, self.labels)
        macro_f1 = sum(by_label[f"f1/{x}"] for x in self.labels) / len(self.labels)
        return {"micro_f1": f1_of(sums, self.labels), "macro_f1": macro_f1} | by_label


def metrics_of(records: list[dict[str, Any]], signature: str) -> list[SummedMetric]:
    probabilities = records[0].get("probabilities")
    if isinstance(probabilities, dict) and isinstance(records[0].get("reference"), list):
        return [LabelSetScores(list(probabilities))]
    return []


def fault_of(record: dict[str, Any]) -> tuple[str, float, float]:
    return "wrong labels", len({*record["prediction"]} ^ {*record["reference"]}), 0.0

"""A multi-label model's scores, as functions of counts that are summed over the rows."""

from typing import Any

import numpy as np

from seqlab.tasks.scorers import (
    LABEL_COUNTS,
    Faults,
    Record,
    Scorer,
    Sums,
    counts_by_label,
    f1,
    figures_by_label,
    scorer_of_sums,
)


def statistics(record: Record) -> Sums:
    predicted, true = {*record["prediction"]}, {*record["reference"]}
    found = zip(LABEL_COUNTS, [predicted & true, predicted, true], strict=True)
    return {(name, label): 1 for name, labels in found for label in labels}


def figures(hits: Any, predicted: Any, support: Any, labels: list[str]) -> dict[str, Any]:
    """The counts have a row for each label, and any further axis, such as one of thresholds.

    As in scikit-learn, macro F1 has a 0 for a label that neither occurs nor is predicted.
    """
    return {
        "micro_f1": f1(hits.sum(axis=0), predicted.sum(axis=0), support.sum(axis=0)),
        "macro_f1": f1(hits, predicted, support).mean(axis=0),
    } | figures_by_label(hits, predicted, support, labels)


def fits(record: Record) -> bool:
    return isinstance(record.get("probabilities"), dict) and isinstance(record["reference"], list)


def scorer(records: list[Record], figure: str, signature: str) -> Scorer | None:
    labels = list(records[0]["probabilities"])

    def score(sums: Sums) -> Any:
        hits, predicted, support = counts_by_label(sums, labels)
        return figures(hits, predicted, support, labels).get(figure)

    return scorer_of_sums(map(statistics, records), score)


def faults(records: list[Record]) -> Faults:
    wrong = [len({*x["prediction"]} ^ {*x["reference"]}) for x in records]
    return Faults("wrong labels", np.array(wrong, dtype=float))

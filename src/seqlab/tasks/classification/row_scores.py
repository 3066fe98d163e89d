"""A classifier's scores, as functions of counts that are summed over the rows."""

from typing import Any

import numpy as np

from seqlab.tasks.scorers import (
    Faults,
    Record,
    Scorer,
    Sums,
    counts_by_label,
    f1,
    figures_by_label,
    mean_of,
    ratio,
    scorer_of_sums,
)


def statistics(record: Record) -> Sums:
    guess, answer = record["prediction"], record["reference"]
    return {("predicted", guess): 1, ("support", answer): 1, ("hits", answer): guess == answer}


def figures(sums: Sums, labels: list[str]) -> dict[str, Any]:
    hits, predicted, support = counts_by_label(sums, labels)
    # Like scikit-learn, leave out a class that neither occurs nor is predicted.
    present = (predicted + support > 0).sum(axis=0)
    return {
        "acc": ratio(hits.sum(axis=0), support.sum(axis=0)),
        "macro_f1": ratio(f1(hits, predicted, support).sum(axis=0), present),
    } | figures_by_label(hits, predicted, support, labels)


def _matthews(sums: Sums, labels: list[str]) -> Any:
    """For any number of classes (Gorodkin, 2004)."""
    hits, predicted, support = counts_by_label(sums, labels)
    total = support.sum(axis=0)
    covariance = hits.sum(axis=0) * total - (predicted * support).sum(axis=0)
    spreads = (total**2 - (predicted**2).sum(axis=0)) * (total**2 - (support**2).sum(axis=0))
    return ratio(covariance, np.sqrt(spreads))


def fits(record: Record) -> bool:
    return isinstance(record.get("probabilities"), dict) and isinstance(record["reference"], str)


def scorer(records: list[Record], figure: str, signature: str) -> Scorer | None:
    if figure == "loss":
        chances = np.array([x["probabilities"].get(x["reference"], 0.0) for x in records])
        return mean_of(-np.log(chances.clip(min=np.finfo(np.float32).tiny)))
    labels = list(records[0]["probabilities"])
    if figure == "mcc":
        return scorer_of_sums(map(statistics, records), lambda sums: _matthews(sums, labels))
    return scorer_of_sums(map(statistics, records), lambda sums: figures(sums, labels).get(figure))


def faults(records: list[Record]) -> Faults:
    confidence = [
        x["probabilities"][x["prediction"]] if x["prediction"] != x["reference"] else 0.0
        for x in records
    ]
    return Faults("confidence", np.array(confidence))

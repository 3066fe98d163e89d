"""A classifier's scores, as functions of counts that are summed over the rows."""

from typing import Any

import numpy as np

from seqlab.tasks.scorers import Faults, Record, Scorer, Sums, mean_of, ratio, scorer_of_sums


def statistics(record: Record) -> Sums:
    guess, answer = record["prediction"], record["reference"]
    return {("predicted", guess): 1, ("support", answer): 1, ("hits", answer): guess == answer}


def figures(sums: Sums, labels: list[str]) -> dict[str, Any]:
    hits, predicted, support = _by_class(sums, labels)
    f1 = ratio(2 * hits, predicted + support)
    by_class = {"precision": ratio(hits, predicted), "recall": ratio(hits, support)}
    by_class |= {"f1": f1, "support": support}
    return {
        "acc": ratio(hits.sum(axis=0), support.sum(axis=0)),
        # Like scikit-learn, leave out a class that neither occurs nor is predicted.
        "macro_f1": ratio(f1.sum(axis=0), (predicted + support > 0).sum(axis=0)),
        **{f"{x}/{label}": by_class[x][i] for i, label in enumerate(labels) for x in by_class},
    }


def _matthews(sums: Sums, labels: list[str]) -> Any:
    """For any number of classes (Gorodkin, 2004)."""
    hits, predicted, support = _by_class(sums, labels)
    total = support.sum(axis=0)
    covariance = hits.sum(axis=0) * total - (predicted * support).sum(axis=0)
    spreads = (total**2 - (predicted**2).sum(axis=0)) * (total**2 - (support**2).sum(axis=0))
    return ratio(covariance, np.sqrt(spreads))


def _by_class(sums: Sums, labels: list[str]) -> np.ndarray:
    return np.array([[sums[name, x] for x in labels] for name in ("hits", "predicted", "support")])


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

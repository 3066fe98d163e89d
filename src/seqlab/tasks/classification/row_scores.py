"""A classifier's scores, from its stored predictions."""

import numpy as np
from scipy import sparse

from seqlab.tasks.scorers import Faults, Record, Scorer, mean_of


def fits(record: Record) -> bool:
    return isinstance(record.get("probabilities"), dict) and isinstance(record["reference"], str)


def scorer(records: list[Record], figure: str, signature: str) -> Scorer | None:
    if figure == "acc":
        return mean_of([x["prediction"] == x["reference"] for x in records])
    if figure == "loss":
        chances = np.array([x["probabilities"].get(x["reference"], 0.0) for x in records])
        return mean_of(-np.log(chances.clip(min=np.finfo(np.float32).tiny)))
    kind, _, label = figure.partition("/")
    if kind not in ("macro_f1", "mcc", "precision", "recall", "f1"):
        return None
    labels = sorted({x[key] for x in records for key in ("prediction", "reference")} | {label})
    ids = {name: i for i, name in enumerate(labels)}

    def one_hot(key: str) -> sparse.csr_array:
        places = np.arange(len(records)), [ids[x[key]] for x in records]
        return sparse.csr_array((np.ones(len(records)), places), shape=(len(records), len(ids)))

    guesses, answers = one_hot("prediction"), one_hot("reference")
    right = guesses * answers

    def compute(counts: np.ndarray) -> np.ndarray:
        hits, predicted, support = (counts @ x for x in (right, guesses, answers))
        if kind == "mcc":
            return _matthews(hits, predicted, support)
        f1 = 2 * hits / (predicted + support).clip(min=1)
        if kind == "macro_f1":
            return f1.sum(axis=1) / (predicted + support > 0).sum(axis=1)
        by_class = {"precision": hits / predicted.clip(min=1), "recall": hits / support.clip(min=1)}
        return by_class.get(kind, f1)[:, ids[label]]

    return Scorer(compute)


def _matthews(hits: np.ndarray, predicted: np.ndarray, support: np.ndarray) -> np.ndarray:
    """For any number of classes (Gorodkin, 2004). Each argument is (samples, classes)."""
    total = support.sum(axis=1)
    covariance = hits.sum(axis=1) * total - (predicted * support).sum(axis=1)
    spreads = (total**2 - (predicted**2).sum(axis=1)) * (total**2 - (support**2).sum(axis=1))
    return covariance / np.sqrt(spreads.clip(min=1))


def faults(records: list[Record]) -> Faults:
    confidence = [
        x["probabilities"][x["prediction"]] if x["prediction"] != x["reference"] else 0.0
        for x in records
    ]
    return Faults("confidence", np.array(confidence))

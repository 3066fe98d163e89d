"""A multi-label model's scores, from its stored predictions."""

import numpy as np

from seqlab.tasks.scorers import Faults, Record, Scorer, ratio_of


def fits(record: Record) -> bool:
    return isinstance(record.get("probabilities"), dict) and isinstance(record["reference"], list)


def scorer(records: list[Record], figure: str, signature: str) -> Scorer | None:
    labels = list(records[0]["probabilities"])
    predicted, true = (
        np.array([[label in x[key] for label in labels] for x in records], dtype=float)
        for key in ("prediction", "reference")
    )
    hits, both = predicted * true, (predicted + true) / 2  # each (rows, labels)
    if figure == "micro_f1":
        return ratio_of(hits.sum(axis=1), both.sum(axis=1))
    if figure == "macro_f1":
        return Scorer(lambda counts: ratio_of(hits, both).compute(counts).mean(axis=1))
    name, _, label = figure.partition("/")
    whole = {"precision": predicted, "recall": true, "f1": both}.get(name)
    if whole is None or label not in labels:
        return None
    return ratio_of(hits[:, labels.index(label)], whole[:, labels.index(label)])


def faults(records: list[Record]) -> Faults:
    wrong = [len({*x["prediction"]} ^ {*x["reference"]}) for x in records]
    return Faults("wrong labels", np.array(wrong, dtype=float))

"""A tagger's scores, as functions of counts that are summed over the rows."""

from collections import Counter
from typing import Any

import numpy as np

from seqlab.tasks.scorers import Faults, Record, Scorer, Sums, f1, ratio, scorer_of_sums
from seqlab.tasks.tagging.spans import spans_of


def statistics(record: Record) -> Sums:
    """By what is counted, and by the entity's kind. The kind "" stands for all."""
    predicted, true = record["prediction"], record["reference"]
    counts = Counter({("words", ""): len(true), ("wrong words", ""): _wrong_words(record)})
    found, wanted = set(spans_of(predicted)), set(spans_of(true))
    for name, spans in ("predicted", found), ("true", wanted), ("hits", found & wanted):
        counts.update((name, kind) for span in spans for kind in ("", span.kind))
    return counts


def figures(sums: Sums, kinds: list[str] | None) -> dict[str, Any]:
    """`kinds` is None if the tags mark no entities."""
    words = sums["words", ""]
    scores = {"token_acc": ratio(words - sums["wrong words", ""], words)}
    if kinds is None:
        return scores

    def f1_of(kind: str) -> Any:
        return f1(sums["hits", kind], sums["predicted", kind], sums["true", kind])

    scores["entity_f1"] = f1_of("")
    scores["entity_precision"] = ratio(sums["hits", ""], sums["predicted", ""])
    scores["entity_recall"] = ratio(sums["hits", ""], sums["true", ""])
    for kind in kinds:
        scores |= {f"f1/{kind}": f1_of(kind), f"support/{kind}": sums["true", kind]}
    return scores


def fits(record: Record) -> bool:
    return all(isinstance(record.get(key), list) for key in ("words", "prediction", "reference"))


def scorer(records: list[Record], figure: str, signature: str) -> Scorer | None:
    kinds = figure.split("/", 1)[1:]
    return scorer_of_sums(map(statistics, records), lambda sums: figures(sums, kinds).get(figure))


def faults(records: list[Record]) -> Faults:
    return Faults("wrong tags", np.array([*map(_wrong_words, records)], dtype=float))


def _wrong_words(record: Record) -> int:
    return sum(map(str.__ne__, record["prediction"], record["reference"]))

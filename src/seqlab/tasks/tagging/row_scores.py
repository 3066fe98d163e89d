"""A tagger's scores, from its stored predictions."""

import numpy as np

from seqlab.tasks.scorers import Faults, Record, Scorer, ratio_of
from seqlab.tasks.tagging.spans import spans_of


def fits(record: Record) -> bool:
    return all(isinstance(record.get(key), list) for key in ("words", "prediction", "reference"))


def scorer(records: list[Record], figure: str, signature: str) -> Scorer | None:
    if figure == "token_acc":
        words = np.array([len(x["words"]) for x in records])
        return ratio_of(words - faults(records).values, words)
    name, _, kind = figure.removeprefix("entity_").partition("/")
    if name not in ("f1", "precision", "recall"):
        return None

    def counts(record: Record) -> tuple[int, int, int]:
        found, true = (
            {span for span in spans_of(record[key]) if kind in ("", span.kind)}
            for key in ("prediction", "reference")
        )
        return len(found & true), len(found), len(true)

    hits, predicted, true = np.array([*map(counts, records)]).T
    return ratio_of(
        hits, {"precision": predicted, "recall": true}.get(name, (predicted + true) / 2)
    )


def faults(records: list[Record]) -> Faults:
    wrong = [sum(map(str.__ne__, x["prediction"], x["reference"])) for x in records]
    return Faults("wrong tags", np.array(wrong, dtype=float))

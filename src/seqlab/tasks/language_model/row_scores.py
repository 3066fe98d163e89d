"""A language model's scores, as functions of each row's loss and size, summed over the rows."""

from typing import Any

import numpy as np

from seqlab.tasks.scorers import Faults, Record, Scorer, Sums, ratio, scorer_of_sums

COLUMNS = "nats", "tokens", "bytes"


def statistics(record: Record) -> Sums:
    return {name: record[name] for name in COLUMNS}


def figures(sums: Sums) -> dict[str, Any]:
    loss, bits = ratio(sums["nats"], sums["tokens"]), sums["nats"] / np.log(2)
    with np.errstate(over="ignore"):
        perplexity = np.exp(loss)
    per_byte = np.where(sums["bytes"] > 0, ratio(bits, sums["bytes"]), np.nan)
    return {"loss": loss, "perplexity": perplexity, "bits_per_byte": per_byte}


def fits(record: Record) -> bool:
    return {*COLUMNS} <= record.keys()


def scorer(records: list[Record], figure: str, signature: str) -> Scorer | None:
    return scorer_of_sums(map(statistics, records), lambda sums: figures(sums).get(figure))


def faults(records: list[Record]) -> Faults:
    return Faults("loss", np.array([x["nats"] / x["tokens"] for x in records]))

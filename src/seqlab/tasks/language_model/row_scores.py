"""A language model's scores, from the loss that it has stored for each row."""

import numpy as np

from seqlab.tasks.scorers import Faults, Record, Scorer, ratio_of


def fits(record: Record) -> bool:
    return {"nats", "tokens", "bytes"} <= record.keys()


def scorer(records: list[Record], figure: str, signature: str) -> Scorer | None:
    nats, tokens, sizes = _columns(records)
    loss = ratio_of(nats, tokens)
    return {
        "loss": loss,
        "perplexity": Scorer(lambda counts: np.exp(loss.compute(counts))),
        "bits_per_byte": ratio_of(nats / np.log(2), sizes),
    }.get(figure)


def faults(records: list[Record]) -> Faults:
    nats, tokens, _ = _columns(records)
    return Faults("loss", nats / tokens)


def _columns(records: list[Record]) -> np.ndarray:
    return np.array([[x["nats"], x["tokens"], x["bytes"]] for x in records], dtype=float).T

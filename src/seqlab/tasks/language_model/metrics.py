"""A language model's scores, from each row's loss and size."""

import math
from collections.abc import Mapping
from typing import Any

from seqlab.tasks.metrics import SummedMetric, ratio

COLUMNS = "nats", "tokens", "bytes"
LARGEST_LOSS = 709  # whose exponential is a float


class Perplexity(SummedMetric):
    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        return {name: record[name] for name in COLUMNS}

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        loss, bits = ratio(sums["nats"], sums["tokens"]), sums["nats"] / math.log(2)
        return {
            "loss": loss,
            "perplexity": math.inf if loss > LARGEST_LOSS else math.exp(loss),
            "bits_per_byte": bits / sums["bytes"] if sums["bytes"] else math.nan,
        }


def metrics_of(records: list[dict[str, Any]], signature: str) -> list[SummedMetric]:
    return [Perplexity()] if {*COLUMNS} <= records[0].keys() else []


def fault_of(record: dict[str, Any]) -> tuple[str, float, float]:
    return "loss", record["nats"] / record["tokens"], 0.0

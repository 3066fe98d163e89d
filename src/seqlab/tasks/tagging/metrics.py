"""A tagger's scores."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from seqlab.tasks.label_counts import COUNTS, f1_of
from seqlab.tasks.metrics import SummedMetric, ratio
from seqlab.tasks.tagging.spans import mark_entities, spans_of

log = logging.getLogger(__name__)


class TagScores(SummedMetric):
    """`tags` are the model's. Entities are scored if those mark any."""

    def __init__(self, tags: Sequence[str]) -> None:
        super().__init__()
        self.tags, self.has_entities = set(tags), mark_entities(tags)
        self.kinds = {span.kind for span in spans_of(tags)}

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        predicted, true = record["prediction"], record["reference"]
        counts = Counter({("words", ""): len(true), ("wrong words", ""): _wrong_words(record)})
        counts.update(("unknown", tag) for tag in true if tag not in self.tags)
        found, wanted = set(spans_of(predicted)), set(spans_of(true))
        for name, spans in zip(COUNTS, [found & wanted, found, wanted], strict=True):
            counts.update((name, span.kind) for span in spans)
        return counts

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        words = sums["words", ""]
        scores = {"token_acc": ratio(words - sums["wrong words", ""], words)}
        if not self.has_entities:
            return scores
        kinds = sorted(self.kinds | {kind for name, kind in sums if name in COUNTS})
        hits, predicted, support = (sum(sums[name, x] for x in kinds) for name in COUNTS)
        scores["entity_f1"] = f1_of(sums, kinds)
        scores["entity_precision"] = ratio(hits, predicted)
        scores["entity_recall"] = ratio(hits, support)
        for kind in kinds:
            scores |= {f"f1/{kind}": f1_of(sums, [kind]), f"support/{kind}": sums["support", kind]}
        return scores

    def compute(self) -> dict[str, float]:
        sums = self.totals()
        if unknown := {tag: x for (name, tag), x in sums.items() if name == "unknown"}:
            log.warning(
                "%d of the %d words have a tag that the model lacks, and count as wrong: %.200s",
                *(sum(unknown.values()), sums["words", ""], ", ".join(sorted(unknown))),
            )
        return self.figures(sums)


def _wrong_words(record: Mapping[str, Any]) -> int:
    return sum(map(str.__ne__, record["prediction"], record["reference"]))


def metrics_of(records: list[dict[str, Any]], signature: str) -> list[SummedMetric]:
    if not all(isinstance(records[0].get(x), list) for x in ("words", "prediction", "reference")):
        return []
    return [TagScores(sorted({x for row in records for x in row["prediction"] + row["reference"]}))]


def fault_of(record: dict[str, Any]) -> tuple[str, float, float]:
    return "wrong tags", _wrong_words(record), 0.0

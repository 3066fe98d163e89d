"""Precision, recall and F1, from sums under keys such as ("hits", "sport")."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from seqlab.tasks.metrics import ratio

COUNTS = "hits", "predicted", "support"


def label_counts(predicted: Collection[str], true: Collection[str]) -> dict[Any, float]:
    """One row's statistics."""
    found = zip(COUNTS, [{*predicted} & {*true}, predicted, true], strict=True)
    return {(name, label): 1 for name, labels in found for label in labels}


def f1_of(sums: Mapping[Any, float], labels: Collection[str]) -> float:
    """Of these labels' counts together."""
    hits, predicted, support = (sum(sums[name, x] for x in labels) for name in COUNTS)
    return ratio(2 * hits, predicted + support)


def figures_by_label(sums: Mapping[Any, float], labels: Iterable[str]) -> dict[str, float]:
    figures = {}
    for label in labels:
        hits, predicted, support = (sums[name, label] for name in COUNTS)
        figures[f"precision/{label}"] = ratio(hits, predicted)
        figures[f"recall/{label}"] = ratio(hits, support)
        figures[f"f1/{label}"] = f1_of(sums, [label])
        figures[f"support/{label}"] = support
    return figures

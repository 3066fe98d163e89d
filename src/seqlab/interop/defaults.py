"""What `eval` and `predict` would otherwise find in a training run's config."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor

from seqlab.settings.instantiate import locate

SETTINGS = {
    "data": {"batch_size": 16, "max_tokens": None},
    "prefix": "",
    "max_source_length": None,
    "max_target_length": None,
    "seed": 0,
}
CLASSIFICATION = {
    "_target_": "seqlab.tasks.classification.Classification",
    "predictor": {"_target_": "seqlab.predictors.classifier.Classifier"},
}
SEQ2SEQ = {
    "_target_": "seqlab.tasks.seq2seq.Seq2Seq",
    "predictor": {"_target_": "seqlab.predictors.generator.Generator"},
    "metrics": ["exact_match", "bleu", "rouge"],
}


class Translated(NamedTuple):
    """What a family makes of a folder."""

    architecture: dict[str, Any]
    weights: dict[str, Tensor]
    settings: dict[str, Any]  # on top of SETTINGS, with the task
    labels: list[str]
    lacks: str | None = None  # as in `Checkpoint`


def label_names(config: Mapping[str, Any]) -> list[str]:
    """Empty unless config.json describes a classifier that gives a whole text one label."""
    kind = "".join(config.get("architectures") or [])
    single = config.get("problem_type") in (None, "single_label_classification")
    names = config.get("id2label") or {0: "LABEL_0", 1: "LABEL_1"}
    if not (kind.endswith("ForSequenceClassification") and single and len(names) > 1):
        return []
    return [str(names[number]) for number in sorted(names, key=int)]


def base_classes(target: str | None) -> list[str]:
    """The full names of the class that a `_target_` names, and of its bases."""
    found = locate({"_target_": target}, "model") if target else None
    return [f"{x.__module__}.{x.__qualname__}" for x in getattr(found, "__mro__", ())]

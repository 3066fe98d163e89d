"""What `eval` and `predict` would otherwise find in a training run's config."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor

from seqlab.settings.copies import original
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
REGRESSION = {
    "_target_": "seqlab.tasks.regression.Regression",
    "metrics": ["mse", "pearson", "spearman"],
}
TAGGING = {"_target_": "seqlab.tasks.tagging.Tagging"}
MULTILABEL = {"_target_": "seqlab.tasks.multilabel.MultiLabel"}
LANGUAGE_MODEL = {
    "_target_": "seqlab.tasks.language_model.LanguageModel",
    "predictor": {"_target_": "seqlab.tasks.language_model.continuer.Continuer"},
}
SPANS = "ForQuestionAnswering"
# Keys of a config.json that follow from the task and its data.
ABOUT_THE_HEAD = {"id2label", "label2id", "num_labels", "problem_type", "architectures"}
ABOUT_THE_HEAD |= {"thresholds", "_num_labels"}


class Translated(NamedTuple):
    """A hub model's folder, translated into our architecture, weights and settings."""

    architecture: dict[str, Any]
    weights: dict[str, Tensor]
    settings: dict[str, Any]  # on top of SETTINGS, with the task
    labels: list[str]
    lacks: str | None = None  # as in `Checkpoint`
    spare: Mapping[str, Tensor] = {}  # as in `Checkpoint`


def labelling_task(config: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The task for the head that config.json describes, and its labels, if it has any."""
    count = config.get("num_labels") or 2
    numbered = config.get("id2label") or {number: f"LABEL_{number}" for number in range(count)}
    names = [str(numbered[number]) for number in sorted(numbered, key=int)]
    problem = config.get("problem_type") or "single_label_classification"
    if has_head(config, "ForTokenClassification"):
        return TAGGING, names
    if not has_head(config, "ForSequenceClassification"):
        return CLASSIFICATION, []
    if not names[1:] and problem != "multi_label_classification":
        return REGRESSION, []
    if problem == "multi_label_classification":
        return MULTILABEL | {"threshold": config.get("thresholds", 0.5)}, names
    return CLASSIFICATION, names if problem == "single_label_classification" else []


def has_head(config: Mapping[str, Any], *endings: str) -> bool:
    return "".join(config.get("architectures") or []).endswith(endings)


def is_causal(config: Mapping[str, Any]) -> bool:
    return has_head(config, "ForCausalLM", "LMHeadModel") and not config.get("is_encoder_decoder")


def base_classes(target: str | None) -> list[str]:
    """The full names of the class that a `_target_` names, and of its bases.

    A project's copy of one of our classes is listed under our name.
    """
    found = locate({"_target_": target}, "model") if target else None
    return [original(f"{x.__module__}.{x.__qualname__}") for x in getattr(found, "__mro__", ())]

"""The task that scores a hub model and predicts with it, by the head that it has."""

from collections.abc import Mapping
from typing import Any

from seqlab.interop.defaults import has_head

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

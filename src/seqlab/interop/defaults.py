"""What `eval` and `predict` would otherwise find in a training run's config."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor

from seqlab.settings.instantiate import locate
from seqlab.settings.project import original

SETTINGS = {
    "data": {"batch_size": 16, "max_tokens": None},
    "prefix": "",
    "max_source_length": None,
    "max_target_length": None,
    "seed": 0,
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
    missing_head: str | None = None  # as in `Checkpoint`
    spare: Mapping[str, Tensor] = {}  # as in `Checkpoint`


def has_head(config: Mapping[str, Any], *endings: str) -> bool:
    return "".join(config.get("architectures") or []).endswith(endings)


def is_causal(config: Mapping[str, Any]) -> bool:
    """Whether it is a causal language model. One that also reads images, as Gemma 3, counts."""
    endings = ["ForCausalLM", "LMHeadModel"]
    if "text_config" in config:
        endings.append("ForConditionalGeneration")
    return has_head(config, *endings) and not config.get("is_encoder_decoder")


def base_classes(target: str | None) -> list[str]:
    """The full names of the class that a `_target_` names, and of its bases.

    A project's copy of one of our classes is listed under our name.
    """
    found = locate({"_target_": target}, "model") if target else None
    return [original(f"{x.__module__}.{x.__qualname__}") for x in getattr(found, "__mro__", ())]

"""Read and write the models of `models/hf*.py`, through transformers itself."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from seqlab.errors import InputError, brief
from seqlab.interop.defaults import (
    CLASSIFICATION,
    LANGUAGE_MODEL,
    SEQ2SEQ,
    TAGGING,
    Translated,
    base_classes,
    is_causal,
    labelling_task,
)
from seqlab.interop.storage import refuse_missing, report_unused
from seqlab.models.hf import HfClassifier, HfEncoder, HfSeq2Seq
from seqlab.models.hf_causal import HfCausal
from seqlab.models.hf_tagger import HfTagger
from seqlab.settings.instantiate import instantiate

log = logging.getLogger(__name__)

ADAPTERS: dict[str, Any] = {
    f"{x.__module__}.{x.__name__}": x
    for x in (HfClassifier, HfSeq2Seq, HfEncoder, HfTagger, HfCausal)
}
CLASSIFIER, GENERATOR, ENCODER, TAGGER, CAUSAL = ADAPTERS
# The data decides the labels. `_target_` is dropped so that a downloaded file cannot name code.
LEFT_OUT = {"id2label", "label2id", "num_labels", "problem_type", "architectures", "_target_"}
LEFT_OUT |= {"thresholds"}


def read(folder: Path, config: Mapping[str, Any], wanted: str | None) -> Translated:
    """As the adapter that the class `wanted` extends, or else as the one that suits `config`."""
    (task, labels), bases = labelling_task(config), base_classes(wanted)
    suited = TAGGER if task == TAGGING else CAUSAL if is_causal(config) else CLASSIFIER
    suited = GENERATOR if config.get("is_encoder_decoder") and not labels else suited
    wanted = next((name for name in bases if name in ADAPTERS), suited)
    model, missing = _load(ADAPTERS[wanted].auto, folder)
    if wanted == ENCODER:
        return _as_encoder(model, missing)
    body = f"{model.base_model_prefix}."
    in_body = [x for x in missing if x.startswith(body) and ".pooler." not in x]
    refuse_missing(missing if wanted in (GENERATOR, CAUSAL) else in_body, type(model).__name__)
    architecture = {
        "_target_": wanted,
        "config": _plain(model.config),
        "vocab_size": model.get_input_embeddings().weight.size(0),
    }
    weights = {f"inner.{name}": x for name, x in model.state_dict().items() if name not in missing}
    if wanted in (CLASSIFIER, TAGGER):
        if wanted != suited:  # a head for whole texts is none for words, though its shape may fit
            weights = {name: x for name, x in weights.items() if name.startswith(f"inner.{body}")}
        labels = [] if missing or wanted != suited else labels
        architecture["num_classes"] = model.config.num_labels
        lacks = None if labels else "a head that gives a text one label"
        return Translated(architecture, weights, {"task": task}, labels, lacks)
    if wanted == CAUSAL:
        architecture |= _causal_ends(model.generation_config) | {"untied": _untied(model)}
        return Translated(architecture, weights, {"task": LANGUAGE_MODEL}, labels=[])
    architecture |= _ends(model.generation_config) | {"untied": _untied(model)}
    return Translated(architecture, weights, {"task": SEQ2SEQ}, labels=[])


def _as_encoder(model: Any, missing: list[str]) -> Translated:
    config, whole = _plain(model.config), dict(model.named_parameters())
    body = HfEncoder.body_of(model)
    kept = set(body.parameters())
    refuse_missing([name for name in missing if whole.get(name) in kept], type(model).__name__)
    report_unused([name for name, x in whole.items() if x not in kept and name not in missing])
    vocab_size = body.get_input_embeddings().weight.size(0)
    architecture = {"_target_": ENCODER, "config": config, "vocab_size": vocab_size}
    weights = {f"inner.{name}": x for name, x in body.state_dict().items()}
    return Translated(architecture, weights, {"task": CLASSIFICATION}, [], lacks="a head")


def to_transformers(
    model: Mapping[str, Any], weights: Mapping[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Their config.json and tensors."""
    adapter = instantiate(dict(model), "model")
    inner = adapter.inner
    config = _plain(inner.config) | {"architectures": [type(inner).__name__]}
    tied = set(inner.all_tied_weights_keys) - set(_untied(inner))
    return config, {x: weights[f"inner.{x}"].clone() for x in inner.state_dict() if x not in tied}


def _load(auto: Any, folder: Path) -> tuple[Any, list[str]]:
    options = {"dtype": torch.float32, "weights_only": True, "trust_remote_code": False}
    try:
        model, found = auto.from_pretrained(folder, output_loading_info=True, **options)
    except Exception as error:  # transformers' failures share no base class
        raise InputError(f"{auto.__name__} refuses it ({brief(error)}).") from error
    report_unused(sorted(found["unexpected_keys"]))
    return model, sorted(found["missing_keys"])


def _untied(model: Any) -> list[str]:
    """transformers 5 may claim that a head is its embedding, and untie them as it loads."""
    pairs = model.get_expanded_tied_weights_keys(all_submodels=True).items()
    return [x for x, other in pairs if model.get_parameter(x) is not model.get_parameter(other)]


def _plain(config: Any) -> dict[str, Any]:
    def sift(node: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in node.items() if key not in LEFT_OUT}

    return dict(json.loads(config.to_json_string(use_diff=False), object_hook=sift))


def _causal_ends(generation: Any) -> dict[str, int | None]:
    end, *others = ends if isinstance(ends := generation.eos_token_id, list) else [ends]
    if end is None:
        raise InputError("the search needs an end token: set eos_token_id in its config.json.")
    if others:
        log.warning("The search ends a text at the token %d, and not at %s.", end, others)
    return {"start_id": generation.bos_token_id, "end_id": end}


def _ends(generation: Any) -> dict[str, int]:
    start, end = generation.decoder_start_token_id, generation.eos_token_id
    start = generation.bos_token_id if start is None else start
    end = end[0] if isinstance(end, list) and len(end) == 1 else end
    if not (isinstance(start, int) and isinstance(end, int)):
        raise InputError(
            f"the search needs one start and one end token, and it has {start} and {end}: set "
            "decoder_start_token_id and eos_token_id in generation_config.json."
        )
    return {"start_id": start, "end_id": end}

"""Read and write the models of `models/hf*.py`, through transformers itself."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from seqlab.errors import InputError, brief
from seqlab.interop.defaults import (
    ABOUT_THE_HEAD,
    SPANS,
    Translated,
    base_classes,
    has_head,
    is_causal,
)
from seqlab.interop.storage import read_tensors, refuse_missing, weight_files
from seqlab.models.hf import HfClassifier, HfEncoder, HfSeq2Seq
from seqlab.models.hf_causal import HfCausal
from seqlab.models.hf_spans import HfSpans
from seqlab.models.hf_tagger import HfTagger
from seqlab.models.hub_tasks import (
    CLASSIFICATION,
    LANGUAGE_MODEL,
    REGRESSION,
    SEQ2SEQ,
    TAGGING,
    labelling_task,
)
from seqlab.settings.instantiate import instantiate

ADAPTERS: dict[str, Any] = {
    f"{x.__module__}.{x.__name__}": x
    for x in (HfClassifier, HfSeq2Seq, HfEncoder, HfTagger, HfCausal, HfSpans)
}
CLASSIFIER, GENERATOR, ENCODER, TAGGER, CAUSAL, SPAN_FINDER = ADAPTERS
QUESTION_ANSWERING = {
    "task": {"_target_": "seqlab.tasks.question_answering.QuestionAnswering"},
    "max_source_length": 384,  # as such models are trained
}
LEFT_OUT = {*ABOUT_THE_HEAD, "_target_"}  # so that a downloaded file cannot name code


def read(folder: Path, config: Mapping[str, Any], wanted: str | None) -> Translated:
    """As the adapter that the class `wanted` extends, or else as the one that suits `config`."""
    (task, labels), bases = labelling_task(config), base_classes(wanted)
    has_outputs = bool(labels) or task == REGRESSION
    suited = TAGGER if task == TAGGING else CAUSAL if is_causal(config) else CLASSIFIER
    suited = GENERATOR if config.get("is_encoder_decoder") and not has_outputs else suited
    suited = SPAN_FINDER if has_head(config, SPANS) else suited
    wanted = next((name for name in bases if name in ADAPTERS), suited)
    model, missing, spare = _load(ADAPTERS[wanted].auto, folder)
    if wanted == ENCODER:
        encoder = _as_encoder(model, missing)
        return encoder._replace(labels=labels, spare=spare | dict(encoder.spare))
    body = f"{model.base_model_prefix}."
    in_body = [x for x in missing if x.startswith(body) and ".pooler." not in x]
    refuse_missing(missing if wanted in (GENERATOR, CAUSAL) else in_body, type(model).__name__)
    architecture = {
        "_target_": wanted,
        "config": _plain(model.config),
        "vocab_size": model.get_input_embeddings().weight.size(0),
    }
    weights = {f"inner.{name}": x for name, x in model.state_dict().items() if name not in missing}
    if wanted in (CLASSIFIER, TAGGER, SPAN_FINDER):
        if wanted != suited:  # a head for whole texts is none for words, though its shape may fit
            weights = {name: x for name, x in weights.items() if name.startswith(f"inner.{body}")}
        architecture["num_classes"] = model.config.num_labels
        if wanted == suited == SPAN_FINDER and not missing:
            return Translated(architecture, weights, QUESTION_ANSWERING, [], spare=spare)
        if missing or wanted != suited or not has_outputs:
            lacks = "a head that a task takes"
            return Translated(architecture, weights, {"task": task}, [], lacks, spare)
        return Translated(architecture, weights, {"task": task}, labels, spare=spare)
    architecture |= _ends(model.generation_config, wanted) | {"untied": _untied(model)}
    task = LANGUAGE_MODEL if wanted == CAUSAL else SEQ2SEQ
    return Translated(architecture, weights, {"task": task}, labels=[], spare=spare)


def _as_encoder(model: Any, missing: list[str]) -> Translated:
    config, whole = _plain(model.config), dict(model.named_parameters())
    body = HfEncoder.body_of(model)
    kept = set(body.parameters())
    refuse_missing([name for name in missing if whole.get(name) in kept], type(model).__name__)
    vocab_size = body.get_input_embeddings().weight.size(0)
    architecture = {"_target_": ENCODER, "config": config, "vocab_size": vocab_size}
    weights = {f"inner.{name}": x for name, x in body.state_dict().items()}
    others = {name: x.data for name, x in whole.items() if x not in kept and name not in missing}
    return Translated(architecture, weights, {"task": CLASSIFICATION}, [], "a head", others)


def to_transformers(
    model: Mapping[str, Any], weights: Mapping[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Their config.json and tensors."""
    adapter = instantiate(dict(model), "model")
    inner = adapter.inner
    config = _plain(inner.config) | {"architectures": [type(inner).__name__]}
    tied = set(inner.all_tied_weights_keys) - set(_untied(inner))
    kept = {name: x.dtype for name, x in inner.state_dict().items() if name not in tied}
    return config, {x: weights[f"inner.{x}"].to(dtype, copy=True) for x, dtype in kept.items()}


def _load(auto: Any, folder: Path) -> tuple[Any, list[str], dict[str, Tensor]]:
    """The model, the names of the weights that the folder lacks, and the folder's other weights."""
    options = {"dtype": _stored_dtype(folder), "weights_only": True, "trust_remote_code": False}
    try:
        model, found = auto.from_pretrained(folder, output_loading_info=True, **options)
    except Exception as error:  # transformers' failures share no base class
        raise InputError(f"{auto.__name__} refuses it ({brief(error)}).") from error
    tensors = read_tensors(folder) if found["unexpected_keys"] else {}
    spare = {name: x for name, x in tensors.items() if name in found["unexpected_keys"]}
    return model, sorted(found["missing_keys"]), spare


def _stored_dtype(folder: Path) -> torch.dtype:
    """In that type, the weights need no copy. config.json may name another than the file has."""
    if any(name.endswith(".bin") for name in weight_files(folder)):  # which cannot be mapped
        return torch.float32
    found = {x.dtype for x in read_tensors(folder).values() if x.is_floating_point()}
    return torch.bfloat16 if found == {torch.bfloat16} else torch.float32


def _untied(model: Any) -> list[str]:
    """transformers 5 may claim that a head is its embedding, and untie them as it loads."""
    pairs = model.get_expanded_tied_weights_keys(all_submodels=True).items()
    return [x for x, other in pairs if model.get_parameter(x) is not model.get_parameter(other)]


def _plain(config: Any) -> dict[str, Any]:
    def sift(node: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in node.items() if key not in LEFT_OUT}
        return kept | {"dtype": "float32"} if kept.get("dtype") else kept  # as we build it

    return dict(json.loads(config.to_json_string(use_diff=False), object_hook=sift))


def _ends(generation: Any, adapter: str) -> dict[str, int | None]:
    """Training closes a text with the first end token. The search gets all of them."""
    end = ends[0] if isinstance(ends := generation.eos_token_id, list) and ends else ends
    start = generation.decoder_start_token_id if adapter == GENERATOR else None
    start = generation.bos_token_id if start is None else start
    if not isinstance(end, int) or not (isinstance(start, int) or adapter == CAUSAL):
        raise InputError(
            f"the search needs a start and an end token, and it has {start} and {end}: set "
            "decoder_start_token_id and eos_token_id in generation_config.json."
        )
    return {"start_id": start, "end_id": end}

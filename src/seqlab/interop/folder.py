"""Read a model's folder, on disk or on the hub, as a checkpoint; and write a checkpoint as one."""

import importlib
import json
import logging
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer
from torch import Tensor

from seqlab.errors import InputError
from seqlab.interop import peft_adapter, published
from seqlab.interop.defaults import (
    ABOUT_THE_HEAD,
    SETTINGS,
    SPANS,
    base_classes,
    has_head,
    is_causal,
)
from seqlab.interop.generation import for_generate, published_generation, read_search
from seqlab.interop.storage import fetch, fetch_weights, read_json, read_tensors
from seqlab.interop.tokenizer import (
    TOKENIZER_FILES,
    describe,
    fitted_to,
    for_prompts,
    read_tokenizer,
)
from seqlab.outputs.files import filling, write_json, write_text
from seqlab.settings.compare import Config
from seqlab.settings.instantiate import locate
from seqlab.weights.checkpoint import Blueprint, Checkpoint
from seqlab.weights.matching import Weights

log = logging.getLogger(__name__)

Dtype = Literal["float32", "bfloat16", "float16"]

ADAPTER = "hf"  # the family that takes what no other does
FILES = "model*.safetensors*", *TOKENIZER_FILES, *published.PATTERNS
# Keys of a config.json that describe its files, and so do not hold for an export.
ABOUT_THE_FILES = {"_name_or_path", "transformers_version", "torch_dtype", "dtype", "auto_map"}


def read_pretrained(
    name: str, wanted: str | None = None, revision: str | None = None
) -> Checkpoint:
    """`name` is a folder or, failing that, a model on the hub.

    It becomes a model of our own if there is one, unless the class `wanted` extends an adapter.
    """
    try:
        if not peft_adapter.is_adapter(name, revision):
            return _read(name, wanted, revision)
        with peft_adapter.as_whole_model(name, revision, *FILES) as folder:
            return _read(str(folder), wanted, None)
    except InputError as error:
        raise InputError(f"Cannot load {name}: {error}") from error


def _read(name: str, wanted: str | None, revision: str | None) -> Checkpoint:
    config = read_json(fetch(name, "config.json", revision=revision) / "config.json")
    kind = str(config.get("model_type"))
    needs_adapter = kind not in _families() or (not wanted and has_head(config, SPANS))
    if needs_adapter or ADAPTER in map(_family_of, base_classes(wanted)):
        adapter = _converter(ADAPTER, kind)  # before gigabytes are downloaded
        folder = fetch_weights(name, *FILES, revision=revision)
        model = adapter.read(folder, config, wanted)
    else:
        folder = fetch_weights(name, *FILES, revision=revision)
        if has_head(config, "ForTokenClassification") and wanted and not _tags_words(wanted):
            config["architectures"] = []  # then all is kept that another head can use
        model = _converter(kind, kind).from_transformers(config, read_tensors(folder))
    tokenizer = fitted_to(read_tokenizer(folder), model.architecture["vocab_size"])
    files, end_id = published.read_published(folder), model.architecture.get("end_id")
    search = read_search(published_generation(files), end_id, is_causal(config))
    settings = SETTINGS | model.settings | {"search": search}
    parts = settings, model.architecture, tokenizer.to_str(), model.labels
    blueprint = Blueprint(*parts, hub_files=files)
    return Checkpoint(blueprint, model.weights, model.missing_head, spare=dict(model.spare))


def write_pretrained(
    checkpoint: Checkpoint, folder: Path, with_search: bool = False, dtype: Dtype | None = None
) -> None:
    """A model from the hub keeps its makers' dtype, unless one is given."""
    config, tensors = to_transformers(checkpoint.blueprint.architecture, checkpoint.weights)
    original = checkpoint.blueprint.hub_files.get("config.json", {})
    name = dtype or original.get("dtype") or original.get("torch_dtype")
    if name in ("bfloat16", "float16"):
        config, tensors = _in_dtype(config, tensors, str(name))
    write_folder(
        folder, documents_of(checkpoint, config, with_search), {"model.safetensors": tensors}
    )


def _in_dtype(config: Config, tensors: Weights, name: str) -> tuple[Config, dict[str, Tensor]]:
    """Cast to the dtype `name`, except for the layers that transformers keeps in float32."""
    kept: Any = None
    if find_spec("transformers"):
        kind = getattr(importlib.import_module("transformers"), config["architectures"][0], None)
        kept = getattr(kind, "_keep_in_fp32_modules_strict", None)

    def cast(key: str, tensor: Tensor) -> Tensor:
        stays = any(f".{layer}." in f".{key}." for layer in kept or ())
        return (
            tensor.to(getattr(torch, name)) if tensor.is_floating_point() and not stays else tensor
        )

    tensors = {key: cast(key, tensor) for key, tensor in tensors.items()}
    parts = {
        key: x | {"dtype": name}
        for key, x in config.items()
        if isinstance(x, dict) and "dtype" in x
    }
    return config | parts | {"dtype": name}, tensors


def documents_of(checkpoint: Checkpoint, config: Config, with_search: bool) -> Config:
    """All files but the weights, by name. `config` is what `to_transformers` has returned.

    A model from the hub keeps its makers' generation settings, unless `with_search`.
    """
    blueprint, task = checkpoint.blueprint, locate(checkpoint.blueprint.config["task"], "task")
    if blueprint.architecture.get("num_classes") == 1 and not blueprint.labels:
        config |= {"id2label": {0: "LABEL_0"}, "problem_type": "regression"}
    if checkpoint.task_weights:
        config |= task.exported_settings(checkpoint.task_weights)
    if blueprint.labels:
        config["id2label"] = dict(enumerate(blueprint.labels))
        config["label2id"] = {label: i for i, label in enumerate(blueprint.labels)}
    if original := blueprint.hub_files.get("config.json"):
        config = _with_published_keys(config, original, blueprint.architecture["_target_"])
    documents: Config = {"config.json": config} | _tokenizer_files(blueprint, config)
    if config.get("is_encoder_decoder") or is_causal(config):
        documents["generation_config.json"] = _generation(blueprint, config, with_search)
    return documents | dict(task.exported_files(blueprint.config, documents))


def to_transformers(architecture: Config, weights: Weights) -> tuple[Config, dict[str, Tensor]]:
    """Their config.json and tensors."""
    try:
        family = _family_of(architecture["_target_"])
        return _converter(family, family).to_transformers(architecture, weights)
    except InputError as error:
        raise InputError(f"Cannot export this checkpoint: {error}") from error


def write_folder(folder: Path, documents: Config, weights: dict[str, dict[str, Tensor]]) -> None:
    with filling(folder) as draft:
        for name, document in documents.items():
            if isinstance(document, str):  # a chat template
                write_text(draft / name, document)
            else:
                write_json(draft / name, document)
        for name, tensors in weights.items():
            save_file(tensors, draft / name, metadata={"format": "pt"})


def _with_published_keys(config: Config, original: Config, target: str) -> Config:
    """The special tokens' ids and, where we wrote the config ourselves, the keys that it lacks."""
    ids = {key: x for key, x in original.items() if key.endswith("_token_id") and x is not None}
    is_adapter = _family_of(target) == ADAPTER
    left_out = {*ABOUT_THE_HEAD, *ABOUT_THE_FILES, *(original if is_adapter else ())}
    return {key: x for key, x in original.items() if key not in left_out} | config | ids


def _tokenizer_files(blueprint: Blueprint, config: Config) -> Config:
    tokenizer, files = Tokenizer.from_str(blueprint.tokenizer), blueprint.hub_files
    limit = None
    if not files:  # then the run is what made the model
        limit = blueprint.config["max_source_length"] or config.get("max_position_embeddings")
        tokenizer = (
            for_prompts(tokenizer, config["bos_token_id"]) if is_causal(config) else tokenizer
        )
    return {
        "tokenizer.json": json.loads(tokenizer.to_str()),
        "tokenizer_config.json": describe(tokenizer, config, limit),
    } | published.to_export(files)


def _generation(blueprint: Blueprint, config: Config, with_search: bool) -> Config:
    if blueprint.hub_files and not with_search:
        log.info("The generation settings are the original's. with_search=true writes the run's.")
        return published_generation(blueprint.hub_files)
    special = {key: x for key, x in config.items() if key.endswith("_token_id")}
    return special | for_generate(blueprint.config["search"], is_causal(config))


def _tags_words(target: str) -> bool:
    return hasattr(locate({"_target_": target}, "model"), "tags_words")


def _families() -> set[str]:
    converters = (Path(__file__).parents[1] / "models").glob("*_converter.py")
    return {path.stem.removesuffix("_converter") for path in converters}


def _family_of(target: str) -> str:
    """A class from outside `models/` belongs to no family, whatever its file is called."""
    package, _, module = target.rpartition(".")[0].rpartition(".")
    return module.partition("_")[0] if package == "seqlab.models" else target


def _converter(family: str, kind: str) -> ModuleType:
    if family not in _families():
        known = ", ".join(sorted(_families())) or "a model with a converter in models/"
        raise InputError(
            f"its architecture is {kind}, and only {known} can be exchanged with transformers."
        )
    if family == ADAPTER and not find_spec("transformers"):
        raise InputError(f"a {kind} model needs transformers: install seqlab's hf extra.")
    return importlib.import_module(f"seqlab.models.{family}_converter")

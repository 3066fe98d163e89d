"""Read a model's folder, on disk or on the hub, as a checkpoint; and write a checkpoint as one."""

import importlib
import json
import logging
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from safetensors.torch import save_file
from tokenizers import Tokenizer

from seqlab.errors import InputError
from seqlab.interop.defaults import SETTINGS, base_classes, has_head, is_causal
from seqlab.interop.storage import fetch, fetch_weights, read_json, read_tensors
from seqlab.interop.tokenizer import (
    TOKENIZER_FILES,
    describe,
    fitted_to,
    for_prompts,
    read_tokenizer,
)
from seqlab.outputs.files import filling
from seqlab.search.options import SAMPLING, SEARCH
from seqlab.settings.instantiate import locate
from seqlab.weights.checkpoint import Blueprint, Checkpoint

log = logging.getLogger(__name__)

ADAPTER = "hf"  # the family that takes what no other does
FILES = "generation_config.json", "model*.safetensors*", *TOKENIZER_FILES
# Keys of generation_config.json that have no bearing on which tokens are chosen.
HARMLESS = {"_from_model_config", "transformers_version", "output_attentions", "bos_token_id"}
HARMLESS |= {"output_hidden_states", "decoder_start_token_id", "eos_token_id", "pad_token_id"}


def read_pretrained(
    name: str, wanted: str | None = None, revision: str | None = None
) -> Checkpoint:
    """`name` is a folder or, failing that, a model on the hub.

    It becomes a model of our own if there is one, unless the class `wanted` extends an adapter.
    """
    try:
        config = read_json(fetch(name, "config.json", revision=revision) / "config.json")
        kind = str(config.get("model_type"))
        if kind not in _families() or ADAPTER in map(_family_of, base_classes(wanted)):
            adapter = _translator(ADAPTER, kind)  # before gigabytes are downloaded
            folder = fetch_weights(name, *FILES, revision=revision)
            model = adapter.read(folder, config, wanted)
        else:
            folder = fetch_weights(name, *FILES, revision=revision)
            if has_head(config, "ForTokenClassification") and wanted and not _tags_words(wanted):
                config["architectures"] = []  # then all is kept that another head can use
            model = _translator(kind, kind).from_transformers(config, read_tensors(folder))
        tokenizer = fitted_to(read_tokenizer(folder), model.architecture["vocab_size"])
        settings = SETTINGS | model.settings | {"search": _read_search(folder, config)}
    except InputError as error:
        raise InputError(f"Cannot load {name}: {error}") from error
    parts = settings, model.architecture, tokenizer.to_str(), model.labels
    blueprint = Blueprint(*parts, task_inputs=model.task_inputs)
    return Checkpoint(blueprint, model.weights, model.lacks)


def write_pretrained(checkpoint: Checkpoint, folder: Path) -> None:
    blueprint = checkpoint.blueprint
    try:
        family = _family_of(blueprint.architecture["_target_"])
        translator = _translator(family, family)
        config, tensors = translator.to_transformers(blueprint.architecture, checkpoint.weights)
    except InputError as error:
        raise InputError(f"Cannot export this checkpoint: {error}") from error
    if blueprint.architecture.get("num_classes") == 1 and not blueprint.labels:
        config |= {"id2label": {0: "LABEL_0"}, "problem_type": "regression"}
    if checkpoint.task_weights:
        config |= locate(blueprint.config["task"], "task").exported_settings(
            checkpoint.task_weights
        )
    if blueprint.labels:
        config["id2label"] = dict(enumerate(blueprint.labels))
        config["label2id"] = {label: i for i, label in enumerate(blueprint.labels)}
    limit = blueprint.config["max_source_length"] or config.get("max_position_embeddings")
    tokenizer = Tokenizer.from_str(blueprint.tokenizer)
    if is_causal(config):
        tokenizer = for_prompts(tokenizer, config["bos_token_id"])
    documents = {
        "config.json": config,
        "tokenizer.json": json.loads(tokenizer.to_str()),
        "tokenizer_config.json": describe(tokenizer, config, limit),
    }
    if config.get("is_encoder_decoder") or is_causal(config):
        special = {key: x for key, x in config.items() if key.endswith("_token_id")}
        documents["generation_config.json"] = special | _for_generate(
            blueprint.config["search"], is_causal(config)
        )
    with filling(folder) as draft:
        for name, document in documents.items():
            text = json.dumps(document, indent=2, ensure_ascii=False)
            (draft / name).write_text(text + "\n", encoding="utf-8")
        save_file(tensors, draft / "model.safetensors", metadata={"format": "pt"})


def _tags_words(target: str) -> bool:
    return hasattr(locate({"_target_": target}, "model"), "tags_words")


def _families() -> set[str]:
    here = Path(__file__).parent
    return {x.stem for x in here.glob("[!_]*.py") if (here.parent / "models" / x.name).exists()}


def _family_of(target: str) -> str:
    """A class from outside `models/` belongs to no family, whatever its file is called."""
    package, _, module = target.rpartition(".")[0].rpartition(".")
    return module.partition("_")[0] if package == "seqlab.models" else target


def _translator(family: str, kind: str) -> ModuleType:
    if family not in _families():
        known = ", ".join(sorted(_families())) or "a family with a module in interop/"
        raise InputError(
            f"its architecture is {kind}, and only {known} can be exchanged with transformers."
        )
    if family == ADAPTER and not find_spec("transformers"):
        raise InputError(f"a {kind} model needs transformers: install seqlab's hf extra.")
    return importlib.import_module(f"{__package__}.{family}")


def _read_search(folder: Path, config: dict[str, Any]) -> dict[str, Any]:
    has_prompts = is_causal(config)
    if (path := folder / "generation_config.json").is_file():
        config = read_json(path)
        if ignored := sorted(set(config) - set(SEARCH) - HARMLESS):
            log.warning("The search ignores these of the model's settings: %s", ", ".join(ignored))
    options = {key: config[key] for key in SEARCH if config.get(key) is not None}
    if has_prompts:  # their lengths count a prompt's tokens, and ours do not
        options = {key: x for key, x in options.items() if key not in ("min_length", "max_length")}
    return {"_target_": "seqlab.search.options.SearchOptions", **options}


def _for_generate(search: dict[str, Any], has_prompts: bool) -> dict[str, Any]:
    """transformers objects to the options of beams when there is one, and of sampling without."""
    idle = {"early_stopping", "length_penalty"} if search.get("num_beams", 1) == 1 else set()
    idle |= set() if search.get("do_sample") else {*SAMPLING}
    if has_prompts:
        new_tokens = search.get("max_new_tokens") or search.get("max_length", 128) - 1
        search, idle = search | {"max_new_tokens": new_tokens}, idle | {"min_length", "max_length"}
    search = search | {"top_k": 0} if search.get("top_k", 0) is None else search
    return {key: search[key] for key in SEARCH if search.get(key) is not None and key not in idle}

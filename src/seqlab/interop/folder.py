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
from seqlab.interop.defaults import SETTINGS, base_classes
from seqlab.interop.storage import fetch, read_json, read_tensors
from seqlab.interop.tokenizer import TOKENIZER_FILES, describe, fitted_to, read_tokenizer
from seqlab.outputs.files import filling
from seqlab.search.options import SEARCH
from seqlab.weights.checkpoint import Blueprint, Checkpoint

log = logging.getLogger(__name__)

ADAPTER = "hf"  # the family that takes what no other does
FILES = "generation_config.json", "model*.safetensors*", *TOKENIZER_FILES
# Keys of generation_config.json that have no bearing on which tokens are chosen.
HARMLESS = {"_from_model_config", "transformers_version", "output_attentions", "bos_token_id"}
HARMLESS |= {"output_hidden_states", "decoder_start_token_id", "eos_token_id", "pad_token_id"}


def read_pretrained(name: str, wanted: str | None = None) -> Checkpoint:
    """`name` is a folder or, failing that, a model on the hub.

    It becomes a model of our own if there is one, unless the class `wanted` extends an adapter.
    """
    try:
        config = read_json(fetch(name, "config.json") / "config.json")
        kind = str(config.get("model_type"))
        if kind not in _families() or ADAPTER in map(_family_of, base_classes(wanted)):
            adapter = _translator(ADAPTER, kind)  # before gigabytes are downloaded
            model = adapter.read(folder := fetch(name, *FILES), config, wanted)
        else:
            folder = fetch(name, *FILES)
            model = _translator(kind, kind).from_transformers(config, read_tensors(folder))
        tokenizer = fitted_to(read_tokenizer(folder), model.architecture["vocab_size"])
        settings = SETTINGS | model.settings | {"search": _read_search(folder, config)}
    except InputError as error:
        raise InputError(f"Cannot load {name}: {error}") from error
    blueprint = Blueprint(settings, model.architecture, tokenizer.to_str(), model.labels)
    return Checkpoint(blueprint, model.weights, model.lacks)


def write_pretrained(checkpoint: Checkpoint, folder: Path) -> None:
    blueprint = checkpoint.blueprint
    try:
        family = _family_of(blueprint.architecture["_target_"])
        translator = _translator(family, family)
        config, tensors = translator.to_transformers(blueprint.architecture, checkpoint.weights)
    except InputError as error:
        raise InputError(f"Cannot export this checkpoint: {error}") from error
    if blueprint.architecture.get("num_classes") == 1:
        config |= {"id2label": {0: "LABEL_0"}, "problem_type": "regression"}
    if blueprint.labels:
        config["id2label"] = dict(enumerate(blueprint.labels))
        config["label2id"] = {label: i for i, label in enumerate(blueprint.labels)}
    limit = blueprint.config["max_source_length"] or config.get("max_position_embeddings")
    documents = {
        "config.json": config,
        "tokenizer.json": json.loads(blueprint.tokenizer),
        "tokenizer_config.json": describe(Tokenizer.from_str(blueprint.tokenizer), config, limit),
    }
    if config.get("is_encoder_decoder"):
        special = {key: x for key, x in config.items() if key.endswith("_token_id")}
        documents["generation_config.json"] = special | _for_generate(blueprint.config["search"])
    with filling(folder) as draft:
        for name, document in documents.items():
            text = json.dumps(document, indent=2, ensure_ascii=False)
            (draft / name).write_text(text + "\n", encoding="utf-8")
        save_file(tensors, draft / "model.safetensors", metadata={"format": "pt"})


def _families() -> set[str]:
    here = Path(__file__).parent
    return {x.stem for x in here.glob("[!_]*.py") if (here.parent / "models" / x.name).exists()}


def _family_of(target: str) -> str:
    """A class from outside `models/` belongs to no family, whatever its file is called."""
    package, _, module = target.rpartition(".")[0].rpartition(".")
    return module if package == "seqlab.models" else target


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
    if (path := folder / "generation_config.json").is_file():
        config = read_json(path)
        if ignored := sorted(set(config) - set(SEARCH) - HARMLESS):
            log.warning("The search ignores these of the model's settings: %s", ", ".join(ignored))
    options = {key: config[key] for key in SEARCH if config.get(key) is not None}
    return {"_target_": "seqlab.search.options.SearchOptions", **options}


def _for_generate(search: dict[str, Any]) -> dict[str, Any]:
    """transformers objects to the beam search's own options when there is one beam."""
    idle = {"early_stopping", "length_penalty"} if search.get("num_beams", 1) == 1 else set()
    return {key: search[key] for key in SEARCH if key in search and key not in idle}

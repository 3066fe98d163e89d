"""Read a model's folder, on disk or on the hub, as a checkpoint; and write a checkpoint as one."""

import importlib
import json
import logging
import pkgutil
from dataclasses import fields
from pathlib import Path
from types import ModuleType
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders
from torch import Tensor

from seqlab.checkpoint import Blueprint, Checkpoint
from seqlab.errors import InputError, brief
from seqlab.files import filling
from seqlab.search.options import SearchOptions

log = logging.getLogger(__name__)

SEARCH = [field.name for field in fields(SearchOptions)]
# Keys of generation_config.json that have no bearing on which tokens are chosen.
HARMLESS = {"_from_model_config", "transformers_version", "output_attentions"}
HARMLESS |= {"output_hidden_states", "decoder_start_token_id", "eos_token_id", "pad_token_id"}
# clean_up_tokenization_spaces takes the spaces out of these.
SPACED = " .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"
DEFAULTS = {
    "data": {"batch_size": 16, "max_tokens": None},
    "prefix": "",
    "max_target_length": None,
    "seed": 0,
}


def read_pretrained(name: str) -> Checkpoint:
    """`name` is a folder or, failing that, a model on the hub."""
    try:
        config = _read_json(_fetch(name, "config.json") / "config.json")
        family = _family(config.get("model_type"))  # before gigabytes are downloaded
        folder = _fetch(name, "generation_config.json", "tokenizer*.json", "model*.safetensors*")
        architecture, weights = family.from_transformers(config, _read_tensors(folder))
        tokenizer = _read_tokenizer(folder, architecture["vocab_size"])
        settings = DEFAULTS | family.DEFAULTS | {"search": _read_search(folder, config)}
    except InputError as error:
        raise InputError(f"Cannot load {name}: {error}") from error
    return Checkpoint(Blueprint(settings, architecture, tokenizer, labels=[]), weights)


def write_pretrained(checkpoint: Checkpoint, folder: Path) -> None:
    blueprint = checkpoint.blueprint
    try:
        family = _family(blueprint.architecture["_target_"].split(".")[-2])
    except InputError as error:
        raise InputError(f"Cannot export this checkpoint: {error}") from error
    config, tensors = family.to_transformers(blueprint.architecture, checkpoint.weights)
    special = {key: value for key, value in config.items() if key.endswith("_token_id")}
    name_of = Tokenizer.from_str(blueprint.tokenizer).id_to_token
    documents = {
        "config.json": config,
        "generation_config.json": special | _for_generate(blueprint.config["search"]),
        "tokenizer.json": json.loads(blueprint.tokenizer),
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",  # takes tokenizer.json as it is
            "pad_token": name_of(config["pad_token_id"]),
            "eos_token": name_of(config["eos_token_id"]),
            "model_input_names": ["input_ids", "attention_mask"],
            "model_max_length": blueprint.config["max_source_length"],
        },
    }
    with filling(folder) as draft:
        for name, document in documents.items():
            text = json.dumps(document, indent=2, ensure_ascii=False)
            (draft / name).write_text(text + "\n", encoding="utf-8")
        save_file(tensors, draft / "model.safetensors", metadata={"format": "pt"})


def _family(model_type: str | None) -> ModuleType:
    known = [m.name for m in pkgutil.iter_modules([Path(__file__).parent]) if m.name != "folder"]
    if model_type not in known:
        raise InputError(
            f"its architecture is {model_type}, and only {', '.join(known)} can be exchanged "
            "with transformers."
        )
    return importlib.import_module(f"{__package__}.{model_type}")


def _fetch(name: str, *patterns: str) -> Path:
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if folder.is_file():
        raise InputError("it is a file. Name a model's folder, or use ckpt_path= for a checkpoint.")
    from huggingface_hub import snapshot_download  # slow, and a folder does without

    try:
        return Path(snapshot_download(name, allow_patterns=list(patterns)))
    except Exception as error:  # the hub's clients share no base class for their failures
        raise InputError(
            f"it is not a folder, and the hub did not give it ({brief(error)}). "
            "Check the name and the network."
        ) from error


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"{path.name} is missing or damaged ({brief(error)}): download or save it again."
        ) from error


def _read_tensors(folder: Path) -> dict[str, Tensor]:
    names = {"model.safetensors"}
    if (index := folder / "model.safetensors.index.json").is_file():
        names = set(_read_json(index)["weight_map"].values())
    tensors: dict[str, Tensor] = {}
    for name in names:
        try:
            tensors |= load_file(folder / name)
        except (OSError, SafetensorError) as error:
            raise InputError(
                f"{name} is missing or damaged ({brief(error)}). Weights are read from "
                "safetensors alone: download them again, or convert them with save_pretrained."
            ) from error
    return tensors


def _read_tokenizer(folder: Path, vocab_size: int) -> str:
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # `tokenizers` raises nothing narrower
        raise InputError(
            f"tokenizer.json is missing or damaged ({brief(error)}): write it with "
            "AutoTokenizer's save_pretrained."
        ) from error
    if (size := tokenizer.get_vocab_size()) > vocab_size:
        raise InputError(
            f"its tokenizer has {size} tokens and its weights {vocab_size}: use the tokenizer "
            "that the model was trained with."
        )
    # The file may remember these from its last use; cutting and padding are done elsewhere.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    settings = _read_json(path) if (path := folder / "tokenizer_config.json").is_file() else {}
    if settings.get("clean_up_tokenization_spaces") and tokenizer.decoder is not None:
        closing_up = [decoders.Replace(spaced, spaced.strip()) for spaced in SPACED]
        tokenizer.decoder = decoders.Sequence([tokenizer.decoder, decoders.Fuse(), *closing_up])
    return tokenizer.to_str()


def _read_search(folder: Path, config: dict[str, Any]) -> dict[str, Any]:
    if (path := folder / "generation_config.json").is_file():
        config = _read_json(path)
        if ignored := sorted(set(config) - set(SEARCH) - HARMLESS):
            log.warning("The search ignores these of the model's settings: %s", ", ".join(ignored))
    options = {key: config[key] for key in SEARCH if config.get(key) is not None}
    return {"_target_": "seqlab.search.options.SearchOptions", **options}


def _for_generate(search: dict[str, Any]) -> dict[str, Any]:
    """transformers objects to the beam search's own options when there is one beam."""
    idle = {"early_stopping", "length_penalty"} if search["num_beams"] == 1 else set()
    return {key: search[key] for key in SEARCH if key not in idle}

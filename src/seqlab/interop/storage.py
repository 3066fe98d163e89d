"""Find a model's files, on disk or on the hub, read them, and refuse what does not fit."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from seqlab.errors import InputError, brief

log = logging.getLogger(__name__)


def fetch(name: str, *patterns: str) -> Path:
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


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"{path.name} is missing or damaged ({brief(error)}): download or save it again."
        ) from error


def read_tensors(folder: Path) -> dict[str, Tensor]:
    names = {"model.safetensors"}
    if (index := folder / "model.safetensors.index.json").is_file():
        names = set(read_json(index)["weight_map"].values())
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


def refuse_missing(names: Sequence[str], model: str) -> None:
    if names:
        raise InputError(
            f"the tensor {names[0]} is missing ({len(names)} in all), so this is not a whole "
            f"{model}: download or save it again."
        )


def refuse_spare(names: Sequence[str]) -> None:
    if names:
        raise InputError(
            f"the tensor {names[0]} has no place in the model that config.json describes: use "
            "the config that it was trained with."
        )


def report_unused(names: Sequence[str]) -> None:
    if names:
        layers = dict.fromkeys(x.removesuffix(".weight").removesuffix(".bias") for x in names)
        log.info("These weights of the folder are not used: %.1000s.", ", ".join(layers))

"""Find a model's files, on disk or on the hub, read them, and refuse what does not fit."""

import json
from collections.abc import Sequence
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from seqlab.errors import InputError, brief


def fetch(name: str, *patterns: str, revision: str | None = None) -> Path:
    if (folder := Path(name).expanduser()).is_dir():
        if revision:
            raise InputError("it is a folder, which has no revisions: remove revision=.")
        return folder
    if folder.is_file():
        raise InputError("it is a file. Name a model's folder, or use ckpt_path= for a checkpoint.")
    from huggingface_hub import errors, snapshot_download  # slow, and a folder does without

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=list(patterns)))
    except errors.GatedRepoError as error:
        raise InputError(
            "it is a gated model: ask for access on its page on the hub, and log in with "
            "`hf auth login` or HF_TOKEN."
        ) from error
    except Exception as error:  # the hub's clients share no base class for their failures
        raise InputError(
            f"it is not a folder, and the hub did not give it ({brief(error)}). "
            f"Check the name{', the revision' if revision else ''} and the network."
        ) from error


def fetch_weights(name: str, *patterns: str, revision: str | None = None) -> Path:
    """The files of `patterns` and, only if those have no weights, the older kind of file."""
    folder = fetch(name, *patterns, revision=revision)
    return folder if weight_files(folder) else fetch(name, "pytorch_model*.bin*", revision=revision)


def read_json(path: Path, kind: type = dict) -> Any:
    """Without any `_target_`, with which a downloaded file could name code to call."""

    def sifted(node: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in node.items() if key != "_target_"}

    try:
        return kind(json.loads(path.read_bytes(), object_hook=sifted))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"{path.name} is missing or damaged ({brief(error)}): download or save it again."
        ) from error


def read_tensors(folder: Path) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for name in weight_files(folder) or ["model.safetensors"]:
        try:
            tensors |= (
                _unpickled(folder / name) if name.endswith(".bin") else load_file(folder / name)
            )
        except Exception as error:  # a broken pickle can raise nearly anything
            raise InputError(
                f"{name} is missing or damaged ({brief(error)}): download the weights again, or "
                "save them with save_pretrained."
            ) from error
    return tensors


def weight_files(folder: Path) -> list[str]:
    for name in "model.safetensors", "pytorch_model.bin":
        if (index := folder / f"{name}.index.json").is_file():
            return sorted(set(read_json(index)["weight_map"].values()))
        if (folder / name).is_file():
            return [name]
    return []


def _unpickled(path: Path) -> dict[str, Tensor]:
    """Tensors alone: any other object in the file could run code."""
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except UnpicklingError as error:
        raise ValueError("it holds more than tensors, and is not opened") from error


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

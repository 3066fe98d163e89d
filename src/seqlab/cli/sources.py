"""Where a command's weights come from: `ckpt_path=`, `pretrained=` or `init_from=`."""

from dataclasses import replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig

from seqlab.build import Config
from seqlab.checkpoint import Checkpoint, read_checkpoint
from seqlab.errors import InputError
from seqlab.interop.folder import read_pretrained


def trained_model(given: Config) -> Checkpoint:
    """For `eval` and `predict`."""
    if bool(given["ckpt_path"]) == bool(given["pretrained"]):
        raise InputError(
            "Name one model: ckpt_path=.../checkpoints/best.ckpt, or pretrained= a hub name or a "
            "folder."
        )
    if given["pretrained"]:
        return read_pretrained(given["pretrained"])
    return read_checkpoint(given["ckpt_path"])


def starting_point(config: Config) -> Checkpoint:
    """`init_from`'s model and tokenizer under this run's config, whose `model` now describes it."""
    name = config["init_from"]
    is_checkpoint = name.endswith(".ckpt") or Path(name).expanduser().is_file()
    source = read_checkpoint(name) if is_checkpoint else read_pretrained(name)
    architecture = dict(source.blueprint.architecture)
    same_family = architecture["_target_"] == config["model"]["_target_"]

    for override in HydraConfig.get().overrides.task:
        key = override.partition("=")[0].lstrip("+~")
        allowed = same_family and key in ("model", "model.dropout")
        if key.split(".")[0] in ("model", "tokenizer") and not allowed:
            raise InputError(
                f"init_from= brings its own tokenizer and model, a {architecture['_target_']}: "
                f"remove {override}. Only dropout can change, with the matching model=."
            )
    if source.blueprint.config["task"]["_target_"] != config["task"]["_target_"]:
        raise InputError(
            f"{name} holds a {architecture['_target_']}, which does not suit the task "
            f"{config['task']['_target_']}: add the matching model= or experiment=."
        )

    if same_family and "dropout" in config["model"]:
        architecture["dropout"] = config["model"]["dropout"]
    config |= {"model": architecture, "tokenizer": None}
    blueprint = replace(source.blueprint, config=config, architecture=architecture)
    return Checkpoint(blueprint, source.weights)

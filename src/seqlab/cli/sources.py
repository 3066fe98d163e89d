"""Where a command's weights come from: `ckpt_path=`, `pretrained=` or `init_from=`."""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig

from seqlab.build import Config
from seqlab.checkpoint import Checkpoint, read_checkpoint
from seqlab.errors import InputError
from seqlab.interop.folder import read_pretrained
from seqlab.transfer import TRAINING_SETTINGS, share_a_body, transfer


def trained_model(given: Config) -> Checkpoint:
    """For `eval` and `predict`."""
    if bool(given["ckpt_path"]) == bool(given["pretrained"]):
        raise InputError(
            "Name one model: ckpt_path=.../checkpoints/best.ckpt, or pretrained= a hub name or a "
            "folder."
        )
    if not given["pretrained"]:
        return read_checkpoint(given["ckpt_path"])
    model = read_pretrained(given["pretrained"])
    if model.lacks:
        raise InputError(
            f"{given['pretrained']} lacks {model.lacks}, so it cannot answer: train one first, "
            "with seqlab-train init_from=."
        )
    return model


def starting_point(config: Config, labels: list[str]) -> Checkpoint:
    """`init_from`'s model and tokenizer under this run's config, for data with these `labels`."""
    name, wanted = config["init_from"], config["model"]
    is_checkpoint = name.endswith(".ckpt") or Path(name).expanduser().is_file()
    source = read_checkpoint(name) if is_checkpoint else read_pretrained(name, wanted["_target_"])
    architecture = source.blueprint.architecture
    related = share_a_body(architecture, wanted)

    for override in HydraConfig.get().overrides.task:
        group, *key = override.partition("=")[0].lstrip("+~").split(".")
        allowed = group == "model" and related and (not key or key[0] in TRAINING_SETTINGS)
        if group in ("model", "tokenizer") and not allowed:
            raise InputError(
                f"init_from= brings its own tokenizer and model, a {architecture['_target_']}: "
                f"remove {override}. Only how it trains can change, as with dropout, under the "
                "matching model=."
            )
    return transfer(source, config, labels)

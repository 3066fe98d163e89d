"""Where a command's weights come from: `ckpt_path=`, `pretrained=` or `init_from=`."""

from collections.abc import Iterable
from pathlib import Path

import torch

from seqlab.errors import InputError
from seqlab.interop.folder import read_pretrained
from seqlab.nn.precision import Precision, for_inference
from seqlab.predictors.pipeline import Pipeline
from seqlab.runs.build import UNSET, Config, build_pipeline, restore
from seqlab.runs.job import Job
from seqlab.settings.instantiate import check_types
from seqlab.weights.checkpoint import Checkpoint, read_checkpoint
from seqlab.weights.transfer import TRAINING_SETTINGS, share_a_body, transfer
from seqlab.weights.trust import vet

MODEL_SECTIONS = "task", "search"
TYPES = {"batch_size": int | None, "max_tokens": int | None, "device": str, "precision": Precision}


def names_a_checkpoint(name: str) -> bool:
    return name.endswith(".ckpt") or Path(name).expanduser().is_file()


def read_vetted(
    path: str | Path, config: Config, job: Job, sections: Iterable[str] | None = MODEL_SECTIONS
) -> Checkpoint:
    """`sections` are the parts of its config that will be built; None stands for all."""
    checkpoint = read_checkpoint(path)
    if config["trust_checkpoint"] is not True:
        blueprint = checkpoint.blueprint
        vet(blueprint, blueprint.config if sections is None else sections, job)
    return checkpoint


def trained_model(given: Config, job: Job, *sections: str) -> Checkpoint:
    """For `eval` and `predict`."""
    if bool(given["ckpt_path"]) == bool(given["pretrained"]):
        raise InputError(
            "Name one model: ckpt_path=.../checkpoints/best.ckpt, or pretrained= a hub name or a "
            "folder."
        )
    if not given["pretrained"]:
        return read_vetted(given["ckpt_path"], given, job, [*MODEL_SECTIONS, *sections])
    model = read_pretrained(given["pretrained"])
    if model.lacks:
        raise InputError(
            f"{given['pretrained']} lacks {model.lacks}, so it cannot answer: train one first, "
            "with seqlab-train init_from=."
        )
    return model


def ready_pipeline(checkpoint: Checkpoint, given: Config) -> Pipeline:
    """On the device and at the precision that are `given`."""
    check_types({key: value for key, value in given.items() if value != UNSET}, TYPES)
    try:
        device = torch.empty(0, device=given["device"]).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"There is no device {given['device']!r} here: use device=cpu.") from error
    pipeline = build_pipeline(restore(checkpoint, given), checkpoint.weights)
    for_inference(pipeline.predictor.model, device, given["precision"])
    return pipeline


def starting_point(config: Config, job: Job, labels: list[str]) -> Checkpoint:
    """`init_from`'s model and tokenizer under this run's config, for data with these `labels`."""
    name, wanted = config["init_from"], config["model"]
    if names_a_checkpoint(name):
        source = read_vetted(name, config, job, sections=())
    else:
        source = read_pretrained(name, wanted["_target_"])
    architecture = source.blueprint.architecture
    related = share_a_body(architecture, wanted)

    for override in job.overrides:
        group, *key = override.partition("=")[0].lstrip("+~").split(".")
        allowed = group == "model" and related and (not key or key[0] in TRAINING_SETTINGS)
        if group in ("model", "tokenizer") and not allowed:
            raise InputError(
                f"init_from= brings its own tokenizer and model, a {architecture['_target_']}: "
                f"remove {override}. Only how it trains can change, as with dropout, under the "
                "matching model=."
            )
    return transfer(source, config, labels)

"""Where a command's weights come from: `ckpt_path=`, `pretrained=` or `init_from=`."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from seqlab.errors import InputError
from seqlab.interop.folder import read_pretrained
from seqlab.nn.precision import Precision, for_inference
from seqlab.predictors.pipeline import Pipeline
from seqlab.runs.build import UNSET, Config, build_headless, build_pipeline, restore
from seqlab.runs.job import Job
from seqlab.settings.instantiate import check_types
from seqlab.weights.checkpoint import Checkpoint, read_checkpoint
from seqlab.weights.copies import in_project
from seqlab.weights.matching import module_names
from seqlab.weights.transfer import transfer
from seqlab.weights.trust import check_trust

log = logging.getLogger(__name__)

MODEL_SECTIONS = "task", "search"
TYPES = {"batch_size": int | None, "max_tokens": int | None, "device": str, "precision": Precision}
TYPES |= {"seed": int | None}


def names_a_checkpoint(name: str) -> bool:
    return name.endswith(".ckpt") or Path(name).expanduser().is_file()


def read_trusted(
    path: str | Path, config: Config, job: Job, sections: Iterable[str] | None = MODEL_SECTIONS
) -> Checkpoint:
    """Each command reads its checkpoint with this, before anything that it names is imported.

    `sections` are the parts of its config that will be built; None stands for all.
    """
    checkpoint = read_checkpoint(path)
    built = [*(checkpoint.blueprint.config if sections is None else sections)]
    blueprint = check_trust(checkpoint.blueprint, built, job, config)
    return in_project(replace(checkpoint, blueprint=blueprint), job.project)


def trained_model(given: Config, job: Job, *sections: str, needs_head: bool = True) -> Checkpoint:
    """The checkpoint or the hub model that `eval` or `predict` was given."""
    if bool(given["ckpt_path"]) == bool(given["pretrained"]):
        raise InputError(
            "Name one model: ckpt_path=.../checkpoints/best.ckpt, or pretrained= a hub name or a "
            "folder."
        )
    revision = revision_of(given, given["pretrained"])
    if not given["pretrained"]:
        return read_trusted(given["ckpt_path"], given, job, [*MODEL_SECTIONS, *sections])
    model = in_project(read_pretrained(given["pretrained"], revision=revision), job.project)
    if model.lacks and needs_head:
        raise InputError(_cannot_answer(model, given))
    if model.spare:
        log.info("These weights of the folder are not used: %.1000s.", module_names(model.spare))
    return model


def _cannot_answer(model: Checkpoint, given: Config) -> str:
    return (
        f"{given['pretrained']} lacks {model.lacks}, so it cannot answer: train one first, with "
        "seqlab-train init_from=. From Python, seqlab.load(...).embed(texts) needs no head."
    )


def ready_pipeline(checkpoint: Checkpoint, given: Config) -> Pipeline:
    """On the device and at the precision that are `given`."""
    check_types({key: value for key, value in given.items() if value != UNSET}, TYPES)
    device = _device(given["device"], given["precision"])
    blueprint = restore(checkpoint, given)
    if checkpoint.lacks:
        pipeline = build_headless(blueprint, checkpoint.weights, _cannot_answer(checkpoint, given))
    else:
        pipeline = build_pipeline(blueprint, checkpoint.weights, checkpoint.task_weights)
    for_inference(pipeline.task, device, given["precision"])
    return pipeline


def _device(name: str, precision: Precision) -> torch.device:
    if name == "auto":
        found = torch.accelerator.current_accelerator(check_available=True)
        name = "cpu" if found is None or precision == "int8" else found.type
        log.info("device=%s", name)
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"There is no device {name!r} here: use device=cpu.") from error


def revision_of(config: Config, name: str | None) -> str | None:
    """`name` is the hub model or the folder that the command reads, if it reads one."""
    revision = config.get("revision")
    check_types({"revision": revision}, {"revision": str | None})
    if revision and (not name or names_a_checkpoint(name)):
        raise InputError("revision= is for a model on the hub, and none is named: remove it.")
    return revision


def starting_point(
    config: Config, job: Job, labels: list[str], learned: Mapping[str, Any] | None = None
) -> Checkpoint:
    """`init_from`'s weights and tokenizer, for this run's model and what its fields learned."""
    name, wanted = config["init_from"], config["model"]
    if names_a_checkpoint(name):
        source = read_trusted(name, config, job, sections=())
        if not source.blueprint.tokenizer:
            raise InputError(f"{name} is a plain LightningModule's, and no task can start from it.")
    else:
        source = read_pretrained(name, wanted["_target_"], config.get("revision"))
        source = in_project(source, job.project)
    return transfer(source, config, labels, learned, job.overrides)

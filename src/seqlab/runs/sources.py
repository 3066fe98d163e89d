"""Where a command's weights come from: `ckpt_path=`, `pretrained=` or `init_from=`.

A run's *base* is the model that it started from. An adapter's checkpoint lacks the base's weights,
and a task may ask for them as `base_weights`. Such a checkpoint records which files those were.
"""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from seqlab.errors import InputError
from seqlab.interop.folder import read_pretrained
from seqlab.interop.peft_adapter import files_of_weights
from seqlab.interop.storage import fetch
from seqlab.nn.precision import Precision, for_inference
from seqlab.predictors.pipeline import Pipeline
from seqlab.readers.digest import content_digest
from seqlab.runs.build import (
    Config,
    bare_model,
    build_headless,
    build_model,
    build_pipeline,
    names_a_task,
    restore,
    task_class,
)
from seqlab.runs.job import Job
from seqlab.settings.instantiate import check_types, instantiate, parameters
from seqlab.settings.merge import UNSET
from seqlab.weights.checkpoint import Checkpoint, read_checkpoint
from seqlab.weights.copies import in_project
from seqlab.weights.matching import match_weights, module_names
from seqlab.weights.transfer import transfer
from seqlab.weights.trust import check_trust

log = logging.getLogger(__name__)

MODEL_SECTIONS = "task", "search", "adapter"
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
    blueprint = check_trust(checkpoint.blueprint, built, job, config, Path(path))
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
    wanted = task_class(given).pretrained_as if names_a_task(given) else None
    model = in_project(read_pretrained(given["pretrained"], wanted, revision), job.project)
    model = replace(model, lacks=None) if wanted else model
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


def ready_pipeline(checkpoint: Checkpoint, given: Config, job: Job) -> Pipeline:
    """On the device and at the precision that are `given`."""
    check_types({key: value for key, value in given.items() if value != UNSET}, TYPES)
    device = _device(given["device"], given["precision"])
    checkpoint = merged(checkpoint, given, job)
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
    name, revision = config["init_from"], config.get("revision")
    source = _read_source(name, revision, config["model"], config, job)
    start = transfer(source, config, labels, learned, job.overrides)
    base: dict[str, Any] = {}
    if _has_a_base(config):
        base = _name_and_digest(name, revision) | {"fresh": list(start.fresh)}
    return replace(start, blueprint=replace(start.blueprint, base=base), base_weights=start.weights)


def with_base(checkpoint: Checkpoint, given: Config, job: Job) -> Checkpoint:
    """With all the weights of its model, and with those of its base if it has one."""
    blueprint = checkpoint.blueprint
    if not (base := blueprint.base):
        return replace(checkpoint, base_weights={} if _has_a_base(blueprint.config) else None)
    name, revision = base["name"], base["revision"]
    needs = f"This checkpoint needs the model that it started from, {name}"
    if given.get("base_path"):
        name, revision = given["base_path"], None
    try:
        found = _name_and_digest(name, revision)
    except (InputError, OSError) as error:
        raise InputError(f"{needs}: name a copy with base_path=. {name}: {error}") from error
    if found["sha256"] != base["sha256"]:
        raise InputError(f"{needs}, and {name} has other weights: name a copy with base_path=.")
    source = _read_source(name, revision, blueprint.architecture, given | {"base_path": None}, job)
    own = bare_model(blueprint).state_dict()
    weights = match_weights(own, source.weights, spare=source.spare).loaded
    return replace(checkpoint, weights=weights | checkpoint.weights, base_weights=weights)


def merged(checkpoint: Checkpoint, given: Config, job: Job) -> Checkpoint:
    """The same model without its adapter, whose changes are added to the weights."""
    blueprint = checkpoint.blueprint
    if not (adapter := instantiate(blueprint.config.get("adapter"), "adapter")):
        return checkpoint
    weights = with_base(checkpoint, given, job).weights
    changes = adapter.changes(build_model(blueprint, weights)[0])
    weights, _ = adapter.split(weights)
    weights |= {name: weights[name] + change for name, change in changes.items()}
    plain = replace(blueprint, config=blueprint.config | {"adapter": None}, base={})
    return replace(checkpoint, blueprint=plain, weights=weights)


def _has_a_base(config: Config) -> bool:
    is_asked_for = config.get("task") and "base_weights" in parameters(task_class(config))
    return bool(config.get("adapter") or is_asked_for)


def _name_and_digest(name: str, revision: str | None) -> dict[str, Any]:
    """A file or a folder is known by its absolute path, and a hub model by its commit."""
    path = Path(name).expanduser().resolve()
    files, commit = [path], None
    if not names_a_checkpoint(name):
        files = files_of_weights(name, revision)
        commit = None if path.is_dir() else fetch(name, "config.json", revision=revision).name
    place = name if commit else str(path)
    return {"name": place, "revision": commit, "sha256": content_digest(files)}


def _read_source(
    name: str, revision: str | None, model: Config, config: Config, job: Job
) -> Checkpoint:
    if not names_a_checkpoint(name):
        return in_project(read_pretrained(name, model["_target_"], revision), job.project)
    source = read_trusted(name, config, job, sections=["adapter"])
    if not source.blueprint.tokenizer:
        raise InputError(f"{name} is a plain LightningModule's, and no task can start from it.")
    return merged(source, config, job)

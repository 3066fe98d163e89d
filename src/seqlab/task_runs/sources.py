"""Where a command's weights come from: `ckpt_path=`, `pretrained=` or `init_from=`.

A run's *base* is the model that it started from. An adapter's checkpoint lacks the base's weights,
and a task may ask for them as `base_weights`. Such a checkpoint records which files those were.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from seqlab.errors import InputError
from seqlab.interop.folder import read_pretrained
from seqlab.interop.peft_adapter import files_of_weights
from seqlab.interop.storage import fetch
from seqlab.nn.precision import for_inference
from seqlab.outputs.files import content_digest
from seqlab.predictors.pipeline import Pipeline
from seqlab.ranges import Precision
from seqlab.runs.inputs import named_checkpoint, names_a_checkpoint
from seqlab.runs.job import Job
from seqlab.settings.compare import UNSET
from seqlab.settings.instantiate import check_types, instantiate, parameters
from seqlab.settings.rules import PREDICT_TYPES
from seqlab.task_runs.assemble import (
    Config,
    bare_model,
    build_headless,
    build_model,
    build_pipeline,
    computes_in_bfloat16,
    names_a_task,
    restore,
    task_class,
)
from seqlab.task_runs.init_from import transfer
from seqlab.task_runs.window import TO_SCORE, TO_TRAIN, with_window
from seqlab.weights.checkpoint import Checkpoint, in_project
from seqlab.weights.matching import match_weights, module_names
from seqlab.weights.trust import read_trusted

log = logging.getLogger(__name__)


def trained_model(given: Config, job: Job, needs_head: bool = True) -> Checkpoint:
    """The checkpoint or the hub model that seqlab-predict or `seqlab.load` was given."""
    if checkpoint := named_checkpoint(given, job):
        return of_a_task(checkpoint, given["ckpt_path"])
    return pretrained_model(given, job, needs_head)


def of_a_task(checkpoint: Checkpoint, name: str) -> Checkpoint:
    """Refuses a plain module's checkpoint, which does not say how to read a text."""
    if not checkpoint.blueprint.config.get("task"):
        raise InputError(
            f"{name} holds a plain LightningModule, which seqlab can only train and score, and "
            "from which no task can start: load it with its own load_from_checkpoint."
        )
    return checkpoint


def pretrained_model(given: Config, job: Job, needs_head: bool = True) -> Checkpoint:
    wanted = task_class(given).pretrained_as if names_a_task(given) else None
    model = read_pretrained(given["pretrained"], wanted, given.get("revision"))
    model = in_project(model, job.project)
    if wanted:  # the task needs none of its heads
        model = replace(model, missing_head=None)
    if model.missing_head and needs_head:
        raise InputError(_cannot_answer(model, given))
    if model.spare:
        log.info("These weights of the folder are not used: %.1000s.", module_names(model.spare))
    return with_window(model, TO_SCORE, is_named=given.get("max_source_length", UNSET) != UNSET)


def _cannot_answer(model: Checkpoint, given: Config) -> str:
    return (
        f"{given['pretrained']} lacks {model.missing_head}, so it cannot answer: train one first, "
        "with seqlab-train init_from=. From Python, seqlab.load(...).embed(texts) needs no head."
    )


def ready_pipeline(checkpoint: Checkpoint, given: Config, job: Job) -> Pipeline:
    """On the device and at the precision that are `given`."""
    check_types({key: value for key, value in given.items() if value != UNSET}, PREDICT_TYPES)
    name = given["device"]
    if name == "auto" and job.command and "device" not in job.typed:  # the command's default
        name = "auto" if torch.cuda.is_available() else "cpu"  # Apple's GPU has to be asked for
    device = _device(name, given["precision"])
    checkpoint = merged(checkpoint, given, job)
    blueprint = restore(checkpoint, given)
    if checkpoint.missing_head:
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


def starting_point(
    config: Config, job: Job, labels: list[str], learned: Mapping[str, Any] | None = None
) -> Checkpoint:
    """`init_from`'s weights and tokenizer, for this run's model and what its fields learned."""
    name, revision = config["init_from"], config.get("revision")
    source = _read_source(name, revision, config["model"], config, job)
    start = transfer(source, config, labels, learned, [*job.earlier_keys, *job.overrides])
    start = with_window(start, TO_TRAIN)
    base: dict[str, Any] = {}
    if _has_a_base(config):
        base = _name_and_digest(name, revision) | {"fresh": list(start.fresh)}
    return replace(start, blueprint=replace(start.blueprint, base=base), base_weights=start.weights)


def with_base(
    checkpoint: Checkpoint, given: Config, job: Job
) -> tuple[Checkpoint, nn.Module | None]:
    """With all the weights of its model, and with those of its base if it has one.

    To match the base's weights, the model has to be built. It is then returned, for `build_model`.
    """
    blueprint = checkpoint.blueprint
    if not (base := blueprint.base):
        started_at_random: dict[str, Any] | None = {} if _has_a_base(blueprint.config) else None
        return replace(checkpoint, base_weights=started_at_random), None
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
    model = bare_model(blueprint)
    weights = match_weights(model.state_dict(), source.weights, spare=source.spare).loaded
    return replace(checkpoint, weights=weights | checkpoint.weights, base_weights=weights), model


def merged(checkpoint: Checkpoint, given: Config, job: Job) -> Checkpoint:
    """The same model without its adapter, whose changes are added to the weights."""
    blueprint = checkpoint.blueprint
    if not (adapter := instantiate(blueprint.config.get("adapter"), "adapter")):
        return checkpoint
    whole, model = with_base(checkpoint, given, job)
    asked = blueprint.config | {"precision": given.get("precision") or "32-true"}
    adapted, _ = build_model(replace(blueprint, config=asked), whole.weights, model)
    dtype = torch.bfloat16 if computes_in_bfloat16(asked) else torch.float32
    weights, _ = adapter.split(whole.weights)
    for name, change in adapter.changes(adapted):
        weights[name] = (weights[name] + change).to(dtype)
    plain = replace(blueprint, config=blueprint.config | {"adapter": None}, base={})
    return replace(checkpoint, blueprint=plain, weights=weights)


def _has_a_base(config: Config) -> bool:
    return bool(config.get("adapter")) or "base_weights" in parameters(task_class(config))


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
    return merged(of_a_task(source, name), config, job)

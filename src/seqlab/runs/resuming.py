"""Decide whether a checkpoint can go on under a config: each change takes effect, or is refused."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from seqlab.contracts import TRAINING_SETTINGS
from seqlab.errors import InputError
from seqlab.outputs.files import replacing
from seqlab.runs.build import Config, task_class
from seqlab.runs.job import Job
from seqlab.runs.sources import read_trusted
from seqlab.settings.compare import ABOUT_LOADING, differences, flatten, portable, within
from seqlab.settings.merge import left_open, merge
from seqlab.settings.migration import without_upgraded
from seqlab.settings.paths import is_test
from seqlab.settings.redaction import HIDDEN, redact
from seqlab.weights.checkpoint import Blueprint, Checkpoint, read_checkpoint
from seqlab.weights.transfer import with_forced_tokens

log = logging.getLogger(__name__)

Changes = dict[str, tuple[Any, Any]]


class Start(NamedTuple):
    """The checkpoint from which a run is resumed."""

    path: str
    source: Checkpoint
    changes: Changes

    @property
    def run(self) -> dict[str, Any]:
        return self.source.blueprint.run


# A resumed run cannot change these: the weights, the moments or the best score depend on them.
FIXED = [
    "seed",
    "init_from",
    "revision",
    "test_before",
    "model",
    "adapter",
    "tokenizer",
    "optimizer",
    "freeze",
    "data.seed",
]
FIXED += ["prefix", "max_source_length", "max_target_length", "monitor"]
FIXED += ["special_tokens_in_text", "chat_template_kwargs", "task._target_", "task.data_module"]
DIRECTION = ["monitor_mode", "callbacks.best_checkpoint.mode"]  # which may be given if it was open
FIXED += ["callbacks.best_checkpoint.monitor", *DIRECTION]
# The exceptions within those sections.
FREE = [f"model.{x}" for x in TRAINING_SETTINGS]
FREE += [f"optimizer.{x}" for x in ("lr", "lr_decay", "betas", "eps", "fused", "foreach")]
FREE += [f"optimizer.{x}" for x in ("momentum", "dampening", "nesterov")]
FREE += [f"optimizer.{x}" for x in ("weight_decay", "scale_with_lr", "exempt")]
# These decide which rows an epoch's nth batch holds.
BATCHING = ["data.batch_size", "data.max_tokens", "data.by_length", "trainer.limit_train_batches"]
# These have an effect only if there is a step left to take.
STEPPING = ["model", "optimizer", "schedule", "loss_scale"]
STEPPING += ["trainer.max_epochs", "trainer.max_steps", "trainer.accumulate_grad_batches"]
STEPPING += ["trainer.gradient_clip_val", "trainer.gradient_clip_algorithm"]


def start_from(
    path: str | None, config: Config, job: Job, rows: dict[str, Any], again: bool = False
) -> tuple[Config, Start | None]:
    """The config, with what it leaves open as the checkpoint at `path` has it.

    `rows` are the data's fingerprints. With `again`, the run's first command was given again.
    """
    if path is None:
        return config, None
    source = read_trusted(path, config, job, sections=() if again else None)
    stored, given = source.blueprint.config, without_upgraded(config) if again else config
    if config["seed"] is None:
        given = left_open(given, "seed")
    if config["init_from"] and config["tokenizer"] and config["init_from"] == stored["init_from"]:
        given = left_open(with_forced_tokens(given, stored), "model", "tokenizer")
    config = merge(stored, given, whole=True)
    return config, Start(path, source, changes_for(source, config, rows))


def changes_for(source: Checkpoint, config: Config, data: dict[str, Any]) -> Changes:
    """How `config` differs from the checkpoint's."""
    stored = source.blueprint.config
    if not source.training:
        raise InputError(
            "This checkpoint holds weights alone: start from it with init_from=, or resume from "
            "its run's last.ckpt."
        )
    changes = differences(*(flatten(redact(portable(x))) for x in (stored, config)))
    for key in "ckpt_path", *ABOUT_LOADING:
        changes.pop(key, None)

    _check_data(source.blueprint.run["data"], data)
    for key, value in flatten(config).items():
        if HIDDEN in str(value):
            raise InputError(f"{key} looked like a secret and was not stored: give it again.")
    fixed, free, loss_settings = _rules(config, stored)
    for key, (old, new) in changes.items():
        change = f"The checkpoint has {key}={old}, not {new}"
        gives_direction = old is None and key in DIRECTION
        if within(key, *fixed) and not (within(key, *free) or gives_direction):
            raise InputError(
                f"{change}, and a resumed run cannot change that: remove the override, or start a "
                "new run, with init_from= to keep the weights."
            )
        if within(key, *BATCHING) and (at := source.training["position"])["batch"]:
            raise InputError(
                f"{change}, and it is in the middle of an epoch, whose batches are fixed: finish "
                f"the epoch first, with trainer.max_epochs={at['epoch'] + 1}."
            )
    _check_steps_are_left(source.training, config["trainer"], changes, loss_settings)
    return changes


def _rules(config: Config, stored: Config) -> tuple[list[str], list[str], Sequence[str]]:
    """What is fixed, the exceptions within that, and the task's settings of its loss."""
    if not config.get("task"):  # a plain module's optimizers get their stored settings back
        return [*FIXED, "data"], ["data.num_workers", "data.pin_memory"], ()
    task = task_class(config)
    fixed = [*FIXED, *(f"task.{name}" for name in (*task.fixed_settings, *task.shared_settings))]
    groups = [name for name, rule in (stored["optimizer"].get("groups") or {}).items() if rule]
    rates = [f"optimizer.groups.{name}.{x}" for name in groups for x in ("lr", "weight_decay")]
    return fixed, [*FREE, *rates], task.loss_settings


def resumed_blueprint(source: Checkpoint, config: Config) -> Blueprint:
    settings = {key: x for key, x in config["model"].items() if key in TRAINING_SETTINGS}
    old = source.blueprint.under(config)
    return replace(old, architecture=old.architecture | settings)


def _check_data(old: dict[str, Any], new: dict[str, Any]) -> None:
    for split, (was, now) in differences(old, new).items():
        message = describe_change(split, was, now)
        if not is_test(split):
            raise InputError(f"{message}: restore the data, or start a new run with init_from=.")
        log.warning("%s.", message)


def describe_change(split: str, was: dict[str, Any] | None, now: dict[str, Any] | None) -> str:
    """From two fingerprints of a split."""
    sizes = [x["rows"] if x else 0 for x in (was, now)]
    how = "It had {} rows, and now has {}".format(*sizes)
    if sizes[0] == sizes[1]:
        how = f"It still has {sizes[0]} rows, but their content or order differs"
    return f"The {split} split has changed since the checkpoint was saved. {how}"


def _check_steps_are_left(
    training: dict[str, Any], trainer: Config, changes: Changes, loss_settings: Sequence[str]
) -> None:
    at, ended = training["position"], []
    reached = {"max_steps": training["step"], "max_epochs": at["epoch"]}
    for name, done in reached.items():
        limit = trainer[name]
        if limit is None or limit == -1:
            continue
        if done > limit or (name == "max_epochs" and done == limit and at["batch"]):
            raise InputError(
                f"The checkpoint, at step {training['step']} in epoch {at['epoch'] + 1}, is past "
                f"trainer.{name}={limit}: raise that, or score it with seqlab-eval."
            )
        if done == limit:
            ended.append(f"trainer.{name}")
    if training["stopped_early"] and not any(within(key, "callbacks") for key in changes):
        ended.append("callbacks.early_stopping.patience")
    stepping = [*STEPPING, *(f"task.{name}" for name in loss_settings)]
    idle = [key for key in changes if within(key, *stepping) and key not in ended]
    if ended and idle:
        raise InputError(
            f"The run has no step left to take, so {idle[0]} would have no effect: "
            f"raise {' and '.join(ended)} too."
        )
    if ended and (others := [key for key in changes if within(key, "task")]):
        log.warning("The run has no step left to take, so %s can only affect scoring.", others[0])


def warn_of_unsaved_state(task: nn.Module, device: torch.device) -> None:
    layers = (module for module in task.modules() if isinstance(module, nn.RNNBase))
    if device.type == "cuda" and any(layer.dropout for layer in layers):
        log.warning(
            "cuDNN keeps the random state of a recurrent layer's dropout to itself, so this run "
            "goes on with other dropout masks than if it had not stopped."
        )


def refuse_to_rewind(source: Checkpoint, last: Path) -> None:
    if last.exists() and (step := read_checkpoint(last).training["step"]) > source.training["step"]:
        raise InputError(
            f"{last} is further on, at step {step}, and would be overwritten: resume from it, "
            "or name another hydra.run.dir."
        )


def bring_best_along(source: Checkpoint, path: Path, changes: Changes, target: Path) -> None:
    """Copy the best checkpoint so far into a new folder, where it sets the score to beat."""
    wanted = source.training["best_step"]
    if wanted is None or target.exists():
        return
    for candidate in filter(Path.is_file, [path.with_name("best.ckpt"), path]):
        found = read_checkpoint(candidate)
        step = -1 if found.step is None else found.step
        # A job killed between its two saves has a later best, which the same steps reach again.
        fits = step == wanted or (step > source.training["step"] and not changes)
        if fits and found.blueprint.run.get("id") == source.blueprint.run["id"]:
            with replacing(target) as draft:
                shutil.copyfile(candidate, draft)
            return
    log.warning("The best.ckpt of step %d is not beside %s: the best is chosen anew.", wanted, path)

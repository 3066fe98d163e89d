"""Go on from a checkpoint: each change of a setting takes effect, or is refused.

This file decides whether a run can be resumed, and moves its files along. training/resume.py then
brings the training loop back to where it was.
"""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock, Timeout
from lightning import Trainer
from torch import nn

from seqlab.errors import InputError, no_effect
from seqlab.outputs.files import replacing
from seqlab.runs.files_read import carry_over, described
from seqlab.runs.folder import RUN_LOCK, contains_checkpoint
from seqlab.runs.job import Job
from seqlab.runs.status import read_status
from seqlab.settings.compare import Config, differences, flatten, left_open, merge, portable, within
from seqlab.settings.paths import is_test
from seqlab.settings.redaction import HIDDEN, redact
from seqlab.settings.rules import ABOUT_LOADING, BATCHING, DIRECTION, STEPPING
from seqlab.training.checkpoints import best_checkpoint_of
from seqlab.weights.checkpoint import Checkpoint, read_checkpoint

log = logging.getLogger(__name__)

Changes = dict[str, tuple[Any, Any]]  # by setting, its old and its new value


class Start(NamedTuple):
    """The checkpoint from which a run is resumed."""

    path: str
    source: Checkpoint
    changes: Changes

    @property
    def run(self) -> dict[str, Any]:
        return self.source.blueprint.run

    @property
    def step(self) -> int:
        return int(self.source.training["step"])


class ResumeRules(NamedTuple):
    fixed: Sequence[str]
    free: Sequence[str]  # the exceptions within `fixed`
    stepping: Sequence[str]  # further settings that need a step left to take
    scoring: Sequence[str] = ()  # settings that may affect scoring as well as training


# Whether it can go on


def over_checkpoint(given: Config, stored: Config) -> Config:
    """`given`, with the checkpoint's value for each setting that it leaves open."""
    if given["seed"] is None:
        given = left_open(given, "seed")
    return merge(stored, given, whole=True)


def changes_for(source: Checkpoint, config: Config, rows: dict[str, Any]) -> Changes:
    """How `config` differs from the checkpoint's. `rows` are the data's present fingerprints."""
    if not source.training:
        raise InputError(
            "This checkpoint holds weights alone: start from it with init_from=, or resume from "
            "its run's last.ckpt."
        )
    _check_rows(source.blueprint.run["data"], rows)
    for key, value in flatten(config).items():
        if HIDDEN in str(value):
            raise InputError(f"{key} looked like a secret and was not stored: give it again.")
    old, new = (flatten(redact(portable(each))) for each in (source.blueprint.config, config))
    changes = differences(old, new)
    return {key: changes[key] for key in changes if key not in ("ckpt_path", *ABOUT_LOADING)}


def check_changes(source: Checkpoint, config: Config, changes: Changes, rules: ResumeRules) -> None:
    position = source.training["position"]
    for key, (old, new) in changes.items():
        change = f"The checkpoint has {key}={old}, not {new}"
        gives_direction = old is None and key in DIRECTION
        if within(key, *rules.fixed) and not (within(key, *rules.free) or gives_direction):
            raise InputError(
                f"{change}, and a resumed run cannot change that: remove the override, or start a "
                "new run, with init_from= to keep the weights."
            )
        if within(key, *BATCHING) and position["batch"]:
            raise InputError(
                f"{change}, and it is in the middle of an epoch, whose batches are fixed: finish "
                f"the epoch first, with trainer.max_epochs={position['epoch'] + 1}."
            )

    limits = _limits_reached(source.training, config["trainer"])
    if (budget := config.get("max_tokens_seen")) and source.training["tokens"] >= budget:
        limits.append("max_tokens_seen")
    if source.training["stopped_early"] and not any(within(key, "callbacks") for key in changes):
        limits.append("callbacks.early_stopping.patience")
    if not limits:
        return
    for key in changes:
        if within(key, *STEPPING, *rules.stepping) and key not in limits:
            remedy = f"raise {' and '.join(limits)} too"
            raise no_effect("The run has no step left to take", key, remedy)
    if others := [key for key in changes if within(key, *rules.scoring)]:
        log.warning("The run has no step left to take, so %s can only affect scoring.", others[0])


def _limits_reached(training: dict[str, Any], flags: Config) -> list[str]:
    """Those of the Trainer's `flags` at which the checkpoint stands. One that it is past raises."""
    position, reached = training["position"], []
    for name, done in ("max_steps", training["step"]), ("max_epochs", position["epoch"]):
        limit = flags[name]
        if limit is None or limit == -1:
            continue
        has_begun_another_epoch = name == "max_epochs" and done == limit and position["batch"]
        if done > limit or has_begun_another_epoch:
            raise InputError(
                f"The checkpoint, at step {training['step']} in epoch {position['epoch'] + 1}, is "
                f"past trainer.{name}={limit}: raise that, or score it with seqlab-eval."
            )
        if done == limit:
            reached.append(f"trainer.{name}")
    return reached


def _check_rows(old: dict[str, Any], new: dict[str, Any]) -> None:
    for split, (was, now) in differences(old, new).items():
        message = describe_change(split, was, now)
        if not is_test(split):
            raise InputError(f"{message}: restore the data, or start a new run with init_from=.")
        log.warning("%s.", message)


def describe_change(split: str, was: dict[str, Any] | None, now: dict[str, Any] | None) -> str:
    """From two fingerprints of a split."""
    old_size, new_size = (fingerprint["rows"] if fingerprint else 0 for fingerprint in (was, now))
    how = f"It had {old_size} rows, and now has {new_size}"
    if old_size == new_size:
        how = f"It still has {old_size} rows, but their content or order differs"
    return f"The {split} split has changed since the checkpoint was saved. {how}"


def refuse_to_rewind(start: Start, last: Path) -> None:
    if last.exists() and (step := read_checkpoint(last).training["step"]) > start.step:
        raise InputError(
            f"{last} is further on, at step {step}, and would be overwritten: resume from it, "
            "or name another hydra.run.dir."
        )


# Going on


def announce(start: Start) -> None:
    changes = (f", with {key}={new} (was {old})" for key, (old, new) in start.changes.items())
    log.info("Resuming from step %d of %s%s", start.step, start.path, "".join(changes))


def warn_of_unsaved_state(module: nn.Module, device: torch.device) -> None:
    layers = (layer for layer in module.modules() if isinstance(layer, nn.RNNBase))
    if device.type == "cuda" and any(layer.dropout for layer in layers):
        log.warning(
            "cuDNN keeps the random state of a recurrent layer's dropout to itself, so this run "
            "goes on with other dropout masks than if it had not stopped."
        )


def bring_files_along(start: Start, trainer: Trainer, folder: Path, job: Job) -> None:
    """Into the `folder` in which the run goes on: best.ckpt, and the list of files that it read."""
    if best := best_checkpoint_of(trainer):
        _copy_best_checkpoint(start, best.path)
    source = Path(start.path).parent.parent
    earlier = read_status(source) if (source / "checkpoints").is_dir() else None
    is_the_same_run = earlier is not None and earlier.id == start.run.get("id")
    # A run that goes on over changed files stands for both versions, and is reused for neither.
    if is_the_same_run and (changed := carry_over(source, folder, job.launch)):
        log.warning("This run has read %s and that has changed since.", described(changed[0]))


def _copy_best_checkpoint(start: Start, target: Path) -> None:
    """In the new folder, it sets the score to beat."""
    path, wanted = Path(start.path), start.source.training["best_step"]
    if wanted is None or target.exists():
        return
    for candidate in filter(Path.is_file, [path.with_name("best.ckpt"), path]):
        found = read_checkpoint(candidate)
        step = -1 if found.step is None else found.step
        # A job killed between its two saves has a later best, which the same steps reach again.
        fits = step == wanted or (step > start.step and not start.changes)
        if fits and found.blueprint.run.get("id") == start.run["id"]:
            with replacing(target) as draft:
                shutil.copyfile(candidate, draft)
            return
    log.warning("The best.ckpt of step %d is not beside %s: the best is chosen anew.", wanted, path)


def is_a_branch(start: Start, wandb_id: str, folder: Path) -> bool:
    """Whether the run has gone on from this checkpoint before. `folder` is where it goes on now.

    The first resume in another folder leaves a note beside the checkpoint, for later ones.
    """
    path = Path(start.path)
    note = path.with_name(f".{wandb_id}-{start.step}.continued")
    if contains_checkpoint(folder, start.path):
        return note.exists()
    last, lock = path.with_name("last.ckpt"), path.parent.parent / RUN_LOCK
    if last.exists() and read_checkpoint(last).training.get("step", 0) > start.step:
        return True
    try:
        if lock.exists():
            with FileLock(lock, timeout=0):  # which fails while the run itself is still going
                pass
        note.touch(exist_ok=False)
    except (OSError, Timeout):
        return True
    return False

"""The checkpoint format: a Lightning checkpoint that also says how to rebuild its model."""

import logging
import pickle
import zipfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from seqlab.errors import InputError
from seqlab.settings.migration import FORMAT_VERSION, upgrade_checkpoint
from seqlab.settings.project import with_copies
from seqlab.settings.redaction import with_secrets

log = logging.getLogger(__name__)

KEY = "seqlab"


@dataclass(frozen=True)
class Blueprint:
    """All that a model needs besides its weights, as plain values."""

    config: dict[str, Any]  # the run's resolved config
    architecture: dict[str, Any]  # its `model` section, with the sizes that came from the data
    tokenizer: str  # as JSON; empty for a plain LightningModule
    labels: list[str]  # the classes that it predicts, if any
    run: dict[str, Any] = field(default_factory=dict)  # what only a resume needs
    learned: dict[str, Any] = field(default_factory=dict)  # by the task's other fields
    task_inputs: list[str] | None = None  # the input fields that it was trained with, if known
    hub_files: dict[str, Any] = field(default_factory=dict)  # see interop/published.py
    base: dict[str, Any] = field(default_factory=dict)  # see task_runs/sources.py

    def under(self, config: dict[str, Any]) -> "Blueprint":
        """With another command's config, which may give the model's secrets again."""
        architecture = with_secrets(self.architecture, config.get("model"))
        return replace(self, config=config, architecture=architecture)

    def stamp(self) -> dict[str, Any]:
        """The entry that `read_checkpoint` looks for."""
        return {KEY: {"format_version": FORMAT_VERSION, **asdict(self)}}


@dataclass(frozen=True)
class Checkpoint:
    blueprint: Blueprint
    weights: dict[str, torch.Tensor]  # of the model, without the task's "model." prefix
    missing_head: str | None = None  # that a pretrained model would need in order to answer
    training: dict[str, Any] = field(default_factory=dict)  # how far it had come
    task_weights: dict[str, torch.Tensor] = field(default_factory=dict)  # outside the model
    fresh: tuple[str, ...] = ()  # the weights that init_from= has left as they were drawn
    step: int | None = None  # at which it was saved, even if it holds weights alone
    # A hub model's weights that our class has no place for, such as the head of another task.
    spare: dict[str, torch.Tensor] = field(default_factory=dict)
    base_weights: dict[str, torch.Tensor] | None = None  # that its run started from, if needed


def read_checkpoint(path: str | Path) -> Checkpoint:
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(
            f"There is no checkpoint file at {path}: a run keeps its own in checkpoints/best.ckpt "
            "and checkpoints/last.ckpt."
        )
    damaged = InputError(
        f"{path} is incomplete or is not a checkpoint: copy it again, or use another."
    )
    if not zipfile.is_zipfile(path):
        raise damaged
    try:
        # Mapped, so that the optimizer's state is never read.
        stored = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (RuntimeError, EOFError) as error:
        raise damaged from error
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} holds Python objects, which are unsafe to load: use one from seqlab-train."
        ) from error

    if not isinstance(stored, dict) or KEY not in stored:
        raise InputError(f"{path} does not say how to build its model: use one from seqlab-train.")
    ranks = len(stored.get("progress", {}).get("random", [None]))
    fields = upgrade_checkpoint(stored[KEY], path, ranks)
    state = stored["state_dict"]
    weights = {x.removeprefix("model."): state[x] for x in state if x.startswith("model.")}
    others = {x: state[x] for x in state if not x.startswith("model.")}
    training, step = _training(stored), stored.get("global_step")
    return Checkpoint(Blueprint(**fields), weights, None, training, others, step=step)


def _training(stored: dict[str, Any]) -> dict[str, Any]:
    if not stored.get("optimizer_states") or "progress" not in stored:
        return {}
    callbacks = stored["callbacks"]
    return {
        "step": stored["global_step"],
        "position": stored["progress"]["position"],
        "tokens": stored.get("cost", {}).get("tokens", 0),
        "best_step": callbacks.get("BestCheckpoint", {}).get("step"),
        "stopped_early": any(state.get("stopping_reason") for state in callbacks.values()),
    }


def in_project(checkpoint: Checkpoint, project: str | None) -> Checkpoint:
    """`checkpoint`, naming the project's copies in place of our classes.

    One that the project itself trained is left alone: it may have used our class as a baseline.
    """
    old = checkpoint.blueprint
    if project is None or old.run.get("project") == project:
        return checkpoint
    config, architecture = (with_copies(x, project) for x in (old.config, old.architecture))
    if architecture != old.architecture:
        log.info("The weights are loaded into %s.", architecture["_target_"])
    return replace(checkpoint, blueprint=replace(old, config=config, architecture=architecture))

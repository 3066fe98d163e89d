"""seqlab from Python: `load` a model to predict with, or `compose` a config and `train` it."""

import os
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig, OmegaConf, open_dict

from seqlab.cli.composing import resume
from seqlab.cli.composing.config_folders import (
    choices_in,
    composed,
    config_folders,
    links_in,
    made_from_seed,
    make_importable,
)
from seqlab.cli.composing.quoting import quote_text
from seqlab.cli.main import choose_builder
from seqlab.cli.messages import explain, warn_of_unread_keys
from seqlab.errors import InputError
from seqlab.ranges import Precision
from seqlab.reports.summary import read_history
from seqlab.runs import train as training
from seqlab.runs.inputs import names_a_checkpoint
from seqlab.runs.job import Job
from seqlab.runs.status import read_metrics
from seqlab.runs.watching import listening
from seqlab.settings.project import current_project
from seqlab.settings.rules import LOAD_SETTINGS

if TYPE_CHECKING:
    from seqlab.predictors.pipeline import Pipeline


def load(
    model: str | Path,
    device: str = "cpu",
    precision: Precision = "32-true",
    trust_checkpoint: bool = False,
    config_dir: str | Path | None = None,
    project: str | None = None,
    **settings: Any,
) -> "Pipeline":
    """A checkpoint, a run's folder, a hub name or a model's folder, to `predict` or `embed` with.

    `settings` are those of seqlab-predict, with the search's under their own names, as `num_beams`.
    `project` is the package of a thin project: by default, the one around the working directory.
    """
    # Here, so that training a plain LightningModule does not import the text layer.
    from seqlab.search.options import SEARCH
    from seqlab.task_runs.sources import ready_pipeline, trained_model

    search = [*SEARCH, "unsupported"]
    if unknown := settings.keys() - {*LOAD_SETTINGS, *search}:
        raise InputError(
            f"There is no setting {min(unknown)}: choose from {LOAD_SETTINGS + search}."
        )
    best = Path(model).expanduser() / "checkpoints" / "best.ckpt"
    name = str(best if best.is_file() else model)
    given: dict[str, Any] = {"ckpt_path": None, "pretrained": None}
    given["ckpt_path" if names_a_checkpoint(name) else "pretrained"] = name
    given |= {"device": device, "precision": precision, "trust_checkpoint": trust_checkpoint}
    given |= {key: x for key, x in settings.items() if key in LOAD_SETTINGS}
    given = {"seed": None, "padded": None} | given
    given["search"] = {key: x for key, x in settings.items() if key in search}
    project = project or current_project()
    job = Job(config_folders=config_folders(config_dir, project), project=project)
    make_importable(job.config_folders)
    return ready_pipeline(trained_model(given, job, needs_head=False), given, job)


def compose(
    *overrides: str, config_dir: str | Path | None = None, project: str | None = None
) -> DictConfig:
    """The config that seqlab-train would run with these overrides. Edit it as you like."""
    project = project or current_project()
    folders, arguments = config_folders(config_dir, project), quote_text(list(overrides))
    make_importable(folders)
    try:
        resumed = resume.prepare(arguments, folders, project)
        name, rest = (resume.NAME, resumed.arguments) if resumed else ("train", arguments)
        config = composed(name, rest, folders, with_hydra=True)
    except Exception as error:
        if message := explain(error):
            raise InputError(message) from error
        raise
    named = any(x.startswith("hydra.run.dir=") for x in overrides)
    with open_dict(config):
        config.output_dir = config.hydra.run.dir if named else None  # then chosen when it runs
        config.origin = {
            "overrides": arguments,
            "choices": resumed.choices if resumed else choices_in(arguments, folders),
            "config_dir": str(Path(config_dir).expanduser().resolve()) if config_dir else None,
            "project": project,
        }
        del config["hydra"]
    return config


@dataclass(frozen=True)
class Result:
    folder: Path
    metrics: dict[str, float | None]

    @property
    def history(self) -> dict[str, dict[int, float]]:
        """Each logged metric's values by step."""
        return read_history(self.folder)


def train(config: DictConfig, folder: str | Path | None = None) -> Result:
    """Do what seqlab-train does, in `folder` or in a new one under logs/."""
    config = deepcopy(config)
    new = f"logs/train/runs/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
    path = Path(folder or config.output_dir or new).expanduser().resolve()
    with open_dict(config):
        origin: Any = OmegaConf.to_container(config.pop("origin"))
        config.output_dir = os.fspath(path)
    raw: Any = OmegaConf.to_container(config)
    warn_of_unread_keys("train", raw)
    job = Job(["seqlab.train"], origin["overrides"], origin["choices"], links_in(raw))
    folders = config_folders(origin["config_dir"], origin["project"])
    job = replace(job, config_folders=folders, project=origin["project"])
    job = replace(job, follow_seed=made_from_seed(raw))
    make_importable(job.config_folders)
    resolved: Any = OmegaConf.to_container(config, resolve=True)
    builder = choose_builder(resolved)(job)
    with listening():
        training.run(training.settle(resolved, builder), builder)
    return Result(path, read_metrics(path))

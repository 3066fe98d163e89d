"""seqlab-rerun: train a finished run again, and say whether it gives the same scores."""

import argparse
import os
import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from seqlab.cli.composing import resume
from seqlab.cli.composing.config_folders import choices_in
from seqlab.cli.composing.quoting import literal, quote_text
from seqlab.cli.main import JobRunner, importing_without_gc, launch, new_job, setting_up
from seqlab.errors import InputError
from seqlab.outputs.files import read_json
from seqlab.outputs.terminal import printable
from seqlab.runs.job import Job
from seqlab.runs.status import STATUS, Status, read_status
from seqlab.settings.compare import Config, flatten, map_texts, override_key
from seqlab.settings.migration import with_added_settings, with_moved_targets
from seqlab.settings.redaction import HIDDEN
from seqlab.settings.rules import WRITERS


def main(project: str | None = None) -> None:
    parser = argparse.ArgumentParser(prog=f"{project or 'seqlab'}-rerun", description=__doc__)
    add = parser.add_argument
    add("run", metavar="RUN", type=Path, help="a run's folder")
    add("overrides", metavar="KEY=VALUE", nargs="*", help="such as hydra.run.dir=, or data.train=")
    add("--config-dir", metavar="DIR", help="a folder with configs of your own")
    options = parser.parse_intermixed_args()
    with setting_up() as brief:
        with importing_without_gc():
            from seqlab.reports.reruns import compare_runs  # here, so that --help needs no torch
        original, job = options.run.expanduser().resolve(), new_job(options.config_dir, project)
        folder = _train_again(original, options.overrides, job, brief)
        if job.is_first_rank:
            is_same, lines = compare_runs(original, folder)
            print(printable("\n".join(lines)))
            sys.exit(0 if is_same else 1)


def _train_again(original: Path, overrides: list[str], job: Job, brief: bool) -> Path:
    """Returns the new run's folder."""
    import torch

    from seqlab.weights.checkpoint import Blueprint
    from seqlab.weights.trust import check_trust

    status, provenance = _finished(original), read_json(original / "provenance.json")
    named = [x.partition("=")[2] for x in overrides if x.startswith("hydra.run.dir=")]
    new = named[-1] if named else f"logs/rerun/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
    if job.is_first_rank and Path(new, STATUS).exists():
        raise InputError(f"{new} holds a run, and a rerun needs a new folder: name another.")
    arguments = quote_text([x for x in overrides if not x.startswith("hydra.run.dir=")])
    typed = list(map(override_key, arguments))

    config = _stored_config(original, status, provenance.get("working_dir"))
    for key, value in flatten(config).items():
        if HIDDEN in str(value) and key not in typed:
            raise InputError(f"{key} looked like a secret and was not stored: add {key}=VALUE.")
    run = {"choices": choices_in(status.overrides, job.config_folders)}
    # A stranger's config.yaml can name code to run, as a checkpoint can.
    trust = {"trust_checkpoint": "trust_checkpoint=true" in map(str.lower, overrides)}
    asking = Job(overrides=arguments, config_folders=job.config_folders, project=job.project)
    stored, file = Blueprint(config, {}, "", [], run=run), original / "config.yaml"
    stored = check_trust(stored, list(config), asking, trust, file)

    rest, choices = resume.store_template(stored, file, arguments, job.config_folders)
    earlier = [key for key in map(override_key, status.overrides) if key.split(".")[0] in config]
    if threads := provenance.get("threads"):  # sums are rounded in another order on another number
        torch.set_num_threads(min(threads, os.cpu_count() or 1))
    runner = JobRunner("train", replace(job, choices=choices, earlier_keys=earlier), brief)
    launch(runner, resume.NAME, [*rest, f"hydra.run.dir={literal(new)}"])
    return Path(new)


def _finished(folder: Path) -> Status:
    if (status := read_status(folder)) is None:
        raise InputError(f"There is no run in {folder}: name a folder that has a {STATUS}.")
    if "split" in status.settings:
        raise InputError(f"{folder} holds an evaluation: name the run that trained its model.")
    if status.state != "finished":
        raise InputError(f"The run in {folder} has not finished, so it has no scores to repeat.")
    return status


def _stored_config(folder: Path, status: Status, working_dir: str | None) -> Config:
    """The run's config, changed so that it starts afresh and does not log to wandb."""
    config: Any = yaml.safe_load((folder / "config.yaml").read_bytes())
    config = with_added_settings(with_moved_targets(config), status.format_version)
    loggers = {name: x for name, x in (config.get("logger") or {}).items() if name != "wandb"}

    def here(text: str) -> str:
        """A file that lay within the original's clone is taken from this one, if it is there."""
        if not (working_dir and text.startswith(working_dir + os.sep)):
            return text
        moved = Path.cwd() / text.removeprefix(working_dir + os.sep)
        # Path.exists would raise for a text that is too long to be a path.
        return str(moved) if os.path.exists(moved) else text  # noqa: PTH110

    inputs = {
        key: map_texts(config[key], here) for key in config if key not in ("output_dir", *WRITERS)
    }
    return config | inputs | {"ckpt_path": None, "logger": loggers}

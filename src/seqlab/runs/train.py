"""seqlab-train: fit, then score the best checkpoint."""

import secrets
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from annotated_types import Ge, Lt
from lightning import seed_everything

from seqlab.contracts import Direction
from seqlab.data.module import TextDataModule
from seqlab.ranges import PositiveInt
from seqlab.runs import build, plain_module
from seqlab.runs.fitting import begin, fit, warn_of_other_code
from seqlab.runs.folder import RunFolder, holds, last_checkpoint, opened
from seqlab.runs.inputs import input_digests
from seqlab.runs.job import Job
from seqlab.runs.plain_module import PlainTraining
from seqlab.runs.results import recording, report, show_finished
from seqlab.runs.resuming import Start, refuse_to_rewind, start_from
from seqlab.runs.sources import revision_of
from seqlab.runs.status import Status, read_code, read_metrics, read_status
from seqlab.runs.stored_rows import data_of_checkpoint, data_with_stored_rows
from seqlab.runs.task_training import TaskTraining
from seqlab.settings.code import Code, code_of_job, continued
from seqlab.settings.compare import Config, flatten, in_folder, portable
from seqlab.settings.instantiate import check_types, instantiate
from seqlab.settings.migration import with_moved_targets
from seqlab.settings.paths import with_absolute_paths
from seqlab.weights.checkpoint import read_checkpoint

TYPES = {
    "seed": Annotated[int, Ge(0), Lt(2**32)] | None,
    "tags": list[str | int],
    "init_from": str | None,
    "monitor": str,
    "monitor_mode": Direction | None,
    "freeze": str | list[str] | None,
    "save_every_n_steps": PositiveInt | None,
    "test": bool,
    "test_before": bool,
    "compile": bool,
    "trust_checkpoint": bool,
}


def run(config: Config, job: Job) -> float | None:
    """Returns the monitored figure of the best checkpoint, which is what a sweeper optimises.

    `config` comes from `settle`. No step changes it: one that finds out more returns a new one.
    """
    config, data = _read_data(config, job)  # reads, checks and splits the rows
    rows = data.fingerprints() if data else {}
    config, start = start_from(config["ckpt_path"], config, job, rows)
    code = code_of_job(__name__, config)

    with _folder_for(config, job, data, code, start) as folder:  # start, resume, skip or refuse
        config = config | in_folder(config, folder.path) | {"seed": folder.status.seed}
        if folder.status.state == "finished":
            show_finished(config, job, folder.status)
            warn_of_other_code("Those results are from", read_code(folder.path), code)
            return read_metrics(folder.path).get(config["monitor"])
        if folder.resumes_from:
            config, start = start_from(folder.resumes_from, config, job, rows, again=True)

        seed_everything(config["seed"], verbose=False)
        with recording(config, job, folder.status, code) as trainer:
            built: TaskTraining | PlainTraining = (
                TaskTraining(trainer, config, job, start, data)  # model, weights, adapter, freezing
                if data
                else PlainTraining(trainer, config, start)
            )
            blueprint = begin(trainer, built.blueprint, job, folder.status, start)
            before = start.run.get("before", {}) if start else built.prepare()
            best = fit(trainer, built.module, built.data, blueprint, before, start)
            metrics = before | built.score(best)
            report(trainer, config, metrics)
    return metrics.get(config["monitor"])


def settle(config: Config, job: Job) -> Config:
    """Check a resolved config, and fill in what follows from it alone, such as absolute paths."""
    config = with_moved_targets(config)  # as in a stored config.yaml
    check_types(config, TYPES)
    revision_of(config, config["init_from"])
    if config["ckpt_path"]:
        config = config | {"ckpt_path": str(Path(config["ckpt_path"]).expanduser().resolve())}
    elif scale := instantiate(config.get("loss_scale"), "loss_scale"):
        scale("cpu")  # or its settings would be checked only under 16-mixed
    if plain_module.is_plain(config):
        return plain_module.settle_for_training(config, job)
    data = build.complete_data(with_absolute_paths(config["data"]))
    return build.with_lowercase(config | {"data": data})


def _read_data(config: Config, job: Job) -> tuple[Config, TextDataModule | None]:
    """The data is None for a plain LightningModule, whose DataModule is built later."""
    if plain_module.is_plain(config):
        return config, None
    if config["ckpt_path"]:
        return config, data_of_checkpoint(config, read_checkpoint(config["ckpt_path"]).blueprint)
    return data_with_stored_rows(config, job)


def _folder_for(
    config: Config, job: Job, data: TextDataModule | None, code: Code, start: Start | None
) -> AbstractContextManager[RunFolder]:
    """A resumed run stays the same run. The jobs of a sweep from a checkpoint are new ones."""
    named, settings = Path(config["output_dir"]), flatten(portable(config))
    rows, drawn_from = (data.fingerprints(), data.digests_before_splitting()) if data else ({}, {})
    seed = secrets.randbelow(2**32) if config["seed"] is None else config["seed"]
    code = continued(start.run.get("code", {}), code) if start else code
    if job.sweep or not start:
        inputs = input_digests(settings, bool(rows))
        wanted = Status(settings, rows, seed=seed, inputs=inputs, drawn_from=drawn_from)
        return opened(named, wanted, code, job)
    inputs, settings["ckpt_path"] = start.run.get("inputs", {}), None
    wanted = Status(settings, rows, seed=seed, id=start.run["id"], inputs=inputs)
    wanted = replace(wanted, drawn_from=drawn_from, follow_seed=start.run.get("follow_seed", []))
    if continues := holds(named, start.path):
        refuse_to_rewind(start.source, last_checkpoint(named))
        if earlier := read_status(named):
            settings = earlier.settings | {key: new for key, (_, new) in start.changes.items()}
            wanted = replace(earlier, settings=settings, data=rows, state="running", error=None)
    return opened(named, wanted, code, job, continues)

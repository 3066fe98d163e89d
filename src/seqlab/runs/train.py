"""seqlab-train: fit, then score the best checkpoint."""

import logging
import secrets
from dataclasses import replace
from pathlib import Path

from lightning import seed_everything

from seqlab.contracts import Direction
from seqlab.data.module import TextDataModule
from seqlab.errors import InputError
from seqlab.runs import build, plain_module, resuming, task_training
from seqlab.runs.fitting import Start, warn_of_other_code
from seqlab.runs.folder import holds, last_checkpoint, opened
from seqlab.runs.inputs import input_digests
from seqlab.runs.job import Job
from seqlab.runs.results import recording, report, show_finished
from seqlab.runs.sources import read_trusted, revision_of
from seqlab.runs.status import Status, read_code, read_metrics, read_status
from seqlab.runs.stored_rows import data_with_stored_rows
from seqlab.settings.code import code_of_job
from seqlab.settings.compare import Config, flatten, in_folder, portable
from seqlab.settings.instantiate import check_types, instantiate
from seqlab.settings.migration import with_moved_targets, with_upgraded
from seqlab.settings.paths import with_absolute_paths

log = logging.getLogger(__name__)

TYPES = {
    "seed": int | None,
    "tags": list[str | int],
    "init_from": str | None,
    "monitor": str,
    "monitor_mode": Direction | None,
    "freeze": str | list[str] | None,
    "test": bool,
    "test_before": bool,
    "compile": bool,
    "trust_checkpoint": bool,
}


def run(config: Config, job: Job) -> float | None:
    """Returns the monitored figure of the best checkpoint, which is what a sweeper optimises.

    `config` comes from `settle`. No step changes it: one that finds out more returns a new one.
    """
    named = Path(config["output_dir"])
    config, data = _read_data(config, job)
    config, start = _resume(config["ckpt_path"], config, job, data)
    continues = bool(start and not job.sweep and holds(named, start.path))
    wanted = _wanted_status(config, job, data, start, continues)
    code = code_of_job(__name__, config)
    # A resumed run keeps the record of the code that it started under.
    recorded = code | (start.run.get("code", {}) if start else {})

    with opened(named, wanted, recorded, job, continues) as folder:
        config = config | in_folder(config, folder.path) | {"seed": folder.status.seed}
        if folder.status.state == "finished":
            show_finished(folder.path, job)
            warn_of_other_code("Those results are from", read_code(folder.path), code)
            return read_metrics(folder.path).get(config["monitor"])
        if (last := last_checkpoint(folder.path)).exists() and not continues:
            config, start = _resume(str(last), config, job, data, again=True)

        seed_everything(config["seed"], verbose=False)
        with recording(config, job, folder.status) as trainer:
            log.info("seed=%d", config["seed"])
            if data is None:
                metrics = plain_module.train(trainer, config, job, folder.status, start)
            else:
                metrics = task_training.train(trainer, config, job, folder.status, start, data)
            report(trainer, config, metrics)
    return metrics.get(config["monitor"])


def settle(config: Config, job: Job) -> Config:
    """Check a resolved config, and fill in what follows from it alone, such as absolute paths."""
    config = with_moved_targets(config)  # as in a stored config.yaml
    check_types(config, TYPES)
    revision_of(config, config["init_from"])
    if not 0 <= (config["seed"] or 0) < 2**32:
        raise InputError(f"seed lies between 0 and {2**32 - 1}, not at {config['seed']}.")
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
        return config, build.build_data(config)
    return data_with_stored_rows(config, job)


def _resume(
    path: str | None, config: Config, job: Job, data: TextDataModule | None, again: bool = False
) -> tuple[Config, Start | None]:
    """With `again`, the first command was given again, so no setting came from the checkpoint."""
    if path is None:
        return config, None
    source = read_trusted(path, config, job, sections=() if again else None)
    if again:
        config = with_upgraded(config, source.blueprint.config)
    config = resuming.inheriting(config, source.blueprint.config)
    changes = resuming.changes_for(source, config, data.fingerprints() if data else {})
    return config, Start(path, source, changes)


def _wanted_status(
    config: Config, job: Job, data: TextDataModule | None, start: Start | None, continues: bool
) -> Status:
    """A resumed run stays the same run. The jobs of a sweep from a checkpoint are new ones."""
    settings, rows = flatten(portable(config)), data.fingerprints() if data else {}
    seed = secrets.randbelow(2**32) if config["seed"] is None else config["seed"]
    if job.sweep or not start:
        return Status(settings, rows, seed=seed, inputs=input_digests(settings, bool(rows)))
    settings["ckpt_path"] = None
    if continues:
        folder = Path(config["output_dir"])
        resuming.refuse_to_rewind(start.source, last_checkpoint(folder))
        if earlier := read_status(folder):
            settings = earlier.settings | {key: new for key, (_, new) in start.changes.items()}
            return replace(earlier, settings=settings, data=rows, state="running", error=None)
    return Status(settings, rows, seed=seed, id=start.run["id"], inputs=start.run.get("inputs", {}))

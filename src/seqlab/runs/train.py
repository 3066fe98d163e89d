"""seqlab-train: fit, then score the best checkpoint."""

import logging
import secrets
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning import Trainer, seed_everything

from seqlab.compat.stored import without_added
from seqlab.contracts import Direction, Shardable, implements
from seqlab.data.checks import check_data
from seqlab.data.module import TextDataModule
from seqlab.errors import InputError
from seqlab.runs import build, resuming
from seqlab.runs.code import Code, changed, code_of_job, listed, read_code
from seqlab.runs.folder import Keep, RunFolder, Status, read_metrics, read_status
from seqlab.runs.inputs import input_digests
from seqlab.runs.job import Job
from seqlab.runs.redaction import redact
from seqlab.runs.rehearsal import end_rehearsal_of_ranks, rehearsing
from seqlab.runs.results import record_start, recording, report, score
from seqlab.runs.sources import read_trusted, revision_of, starting_point
from seqlab.runs.tracking import start_tracking
from seqlab.runs.trainer import refusing_bad_flags
from seqlab.settings.compare import flatten, portable
from seqlab.settings.instantiate import check_types, instantiate, locate, parameters
from seqlab.settings.paths import with_absolute_paths
from seqlab.tasks.base import Task
from seqlab.training.checkpoints import BestCheckpoint
from seqlab.training.groups import freeze
from seqlab.training.lightning_callbacks import check_supported, remove_fit_callbacks
from seqlab.training.monitoring import Monitor
from seqlab.weights.checkpoint import Blueprint, Checkpoint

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


def run(config: build.Config, job: Job) -> float | None:
    """Returns the monitored figure of the best checkpoint, which is what a sweeper optimises."""
    _check(config)
    folder, path = RunFolder(config["output_dir"], job), config["ckpt_path"]
    source = read_trusted(path, config, job, sections=None) if path else None
    data = build.build_data(config)
    wanted = Status(flatten(portable(config)), data.fingerprints(), seed=config["seed"])
    if job.sweep or not source:
        wanted = replace(wanted, inputs=input_digests(wanted.settings))
    keep: Keep = "same_job" if job.sweep else "nothing"
    changes: resuming.Changes = {}
    if source:
        changes = resuming.changes_for(source, config, wanted.data)
        wanted = _resumed_status(
            wanted, source, changes, folder if folder.holds(path) else None, job
        )
        keep = "all" if folder.holds(path) else keep
    elif config["init_from"] and folder.holds(config["init_from"]):
        raise InputError("init_from= lies in this run's own folder: name another hydra.run.dir.")
    if keep == "nothing" and folder.holds_run_to_continue(wanted, same_command=bool(source)):
        keep = "same_job"
    if wanted.seed is None:
        wanted = replace(wanted, seed=secrets.randbelow(2**32))
    if folder.holds_another_run(wanted, keep):
        with rehearsing(config | {"seed": wanted.seed}) as trial:
            _train(trial, job, wanted, data, path, source, changes)
        data.trainer = None

    with folder.claimed(wanted, keep) as status:
        if status.state == "finished":
            log.info("This job has finished before: its results are in %s", folder.path)
            _warn_of_other_code(read_code(folder.path), code_of_job(__name__, config, job.launch))
            return read_metrics(folder.path).get(config["monitor"])
        config["seed"] = status.seed
        if keep == "same_job" and (last := folder.last_checkpoint).exists():
            path, source = str(last), read_trusted(last, config, job, sections=())
            changes = resuming.changes_for(source, config, status.data)
            if not job.sweep:
                log.info("This run was interrupted. To start it anew, name another hydra.run.dir.")
        return _train(config, job, status, data, path, source, changes).get(config["monitor"])


def _check(config: build.Config) -> None:
    check_types(config, TYPES)
    revision_of(config, config["init_from"])
    if not 0 <= (config["seed"] or 0) < 2**32:
        raise InputError(f"seed lies between 0 and {2**32 - 1}, not at {config['seed']}.")
    if config["ckpt_path"]:
        config["ckpt_path"] = str(Path(config["ckpt_path"]).expanduser().resolve())
    config["data"] = with_absolute_paths(config["data"])
    accepted = parameters(locate(config["model"], "model"))
    config["model"] = without_added(config["model"], "model.", accepted)
    build.settle_lowercase(config)
    if not config["ckpt_path"] and (scale := instantiate(config.get("loss_scale"), "loss_scale")):
        scale("cpu")  # or its settings would be checked only under 16-mixed


def _resumed_status(
    wanted: Status, source: Checkpoint, changes: resuming.Changes, own: RunFolder | None, job: Job
) -> Status:
    """A resumed run stays the same run. The jobs of a sweep from a checkpoint are new ones."""
    wanted = replace(wanted, seed=source.blueprint.config["seed"])
    if job.sweep:
        return wanted
    settings = wanted.settings | {"ckpt_path": None}
    if own is not None:
        resuming.refuse_to_rewind(source, own.last_checkpoint)
        if earlier := read_status(own.path):
            settings = earlier.settings | {key: new for key, (_, new) in changes.items()}
    run = source.blueprint.run
    return replace(wanted, settings=settings, id=run["id"], inputs=run.get("inputs", {}))


def _train(
    config: build.Config,
    job: Job,
    status: Status,
    data: TextDataModule,
    path: str | None,
    source: Checkpoint | None,
    changes: resuming.Changes,
) -> dict[str, float]:
    """One run from start to end. `source` is the checkpoint at `path`, if the run is resumed."""
    seed_everything(config["seed"], verbose=False)
    with recording(config, job, status) as trainer:
        log.info("seed=%d", config["seed"])
        check_supported(trainer, resuming=source is not None)
        inherited = source.blueprint.run if source else {}

        # Build the model and the task.
        blueprint, weights, fresh = _blueprint_and_weights(config, job, data, source)
        task = build.build_task(
            blueprint,
            data,
            weights,
            optimizer=_factory(without_added(config["optimizer"], "optimizer."), "optimizer"),
            schedule=_factory(config["schedule"], "schedule"),
            compile=config["compile"],
        )
        del weights  # the model has its own copy
        assumed_mode = inherited.get("assumed_mode")
        task.monitored = Monitor(config["monitor"], config["monitor_mode"], assumed_mode)
        freeze(task, config.get("freeze"))
        if hasattr(trainer.strategy, "shard") and not implements(task.model, Shardable):
            raise InputError(f"{type(task.model).__name__} has no shard_units(): use trainer=ddp.")

        # Encode all splits now: a bad row stops the run early, and other ranks find a warm cache.
        tests = data.test_splits if config["test"] else []
        if config["test"] and not tests:
            log.warning("The data has no test split, so only validation is scored.")
        for split in ["validation", *tests]:
            data.tokenised(split)
        batches = data.train_dataloader()
        check_data(data, ["train", "validation", *tests])
        code = _code_of_run(config, job, inherited)
        wandb_id = start_tracking(
            trainer, RunFolder(config["output_dir"], job), status, source, path
        )
        record_start(trainer, config, job, status, code, resumed_from=path)

        # Resume, or prepare a new model.
        savers = trainer.checkpoint_callbacks
        best = next((x for x in savers if isinstance(x, BestCheckpoint)), None)
        if source and path:
            told = "".join(f", with {key}={new} (was {old})" for key, (old, new) in changes.items())
            log.info("Resuming from step %d of %s%s", source.training["step"], path, told)
            resuming.warn_of_unsaved_state(task, trainer.strategy.root_device)
            if best and job.is_first_rank:
                resuming.bring_best_along(source, Path(path), changes, best.path)
        else:
            if not config["init_from"]:
                task.init_from_data(batches)
            task.start_from_data(batches, fresh if config["init_from"] else task.model.state_dict())
        before = inherited.get("before", {})
        if config["test_before"] and not source:
            before = _score_tests(trainer, task, data, tests, "before")

        # Fit.
        about = {"id": status.id, "data": status.data, "before": before}
        about |= {"choices": job.choices, "links": job.links, "assumed_mode": assumed_mode}
        about |= {"inputs": status.inputs, "code": code, "wandb_id": wandb_id}
        about |= {"project": job.project}
        task.stamp = replace(blueprint, config=redact(config), run=about).stamp()
        end_rehearsal_of_ranks(trainer)
        with refusing_bad_flags(config["trainer"]):
            trainer.fit(task, data, ckpt_path=path, weights_only=True)

        # Score the best checkpoint or, without one, the weights in memory.
        remove_fit_callbacks(trainer)
        scored = str(best.path) if best and trainer.strategy.broadcast(best.path.exists()) else None
        metrics = before | score(trainer, task, data, "val", scored, as_test=False)
        metrics |= _score_tests(trainer, task, data, tests, "test", scored)
        report(trainer, config, metrics)
    return metrics


def _warn_of_other_code(then: Code, now: Code) -> None:
    remedy = "To run the job again, name another hydra.sweep.dir."
    if not then:
        log.warning("Those results are from an earlier release. %s", remedy)
    elif names := listed(changed(then, now)):
        log.warning("Those results are from other code: %s changed since. %s", names, remedy)


def _code_of_run(config: build.Config, job: Job, inherited: dict[str, Any]) -> Code:
    """A resumed run keeps the record of the code that it started under."""
    code = code_of_job(__name__, config, job.launch)
    if names := changed(inherited.get("code", {}), code):
        log.warning("The run goes on under other code: %s changed since its start.", listed(names))
    return code | inherited.get("code", {})


def _score_tests(
    trainer: Trainer,
    task: Task,
    data: TextDataModule,
    splits: list[str],
    prefix: str,
    path: str | None = None,
) -> dict[str, float]:
    """The split test is reported under `prefix`, and test_news under PREFIX_news."""
    metrics: dict[str, float] = {}
    for split in splits:
        data.test_split = split
        metrics |= score(trainer, task, data, prefix + split.removeprefix("test"), path)
    return metrics


def _blueprint_and_weights(
    config: build.Config, job: Job, data: TextDataModule, source: Checkpoint | None
) -> tuple[Blueprint, dict[str, Any] | None, tuple[str, ...]]:
    """With the names of the weights that init_from= did not have."""
    if source:
        return resuming.resumed_blueprint(source, config), source.weights, ()
    if not config["init_from"]:
        return build.make_blueprint(config, data), None, ()
    start = starting_point(config, job, *data.split("train").learn())
    return build.with_task_inputs(start.blueprint, data), start.weights, start.fresh


def _factory(node: build.Config | None, where: str) -> Callable[..., Any] | None:
    """What builds the optimizer or the schedule later. Its config may leave out `_partial_`."""
    if node and {"params", "optimizer"} & parameters(locate(node, where)).keys():
        node = node | {"_partial_": True}
    factory: Callable[..., Any] | None = instantiate(node, where)
    return factory

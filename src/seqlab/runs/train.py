"""seqlab-train: fit, then score the best checkpoint. `run` shows the whole of it."""

import logging
import secrets
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from lightning import Trainer, seed_everything

from seqlab.runs import resuming
from seqlab.runs.builder import Builder
from seqlab.runs.devices import tell_of_an_idle_gpu
from seqlab.runs.folder import RunFolder, contains_checkpoint, last_checkpoint, open_run_folder
from seqlab.runs.inputs import check_revision
from seqlab.runs.results import record_start, recording, report, show_finished, start_wandb
from seqlab.runs.resuming import Start
from seqlab.runs.scoring_record import ScoringRecord
from seqlab.runs.status import SCORING, Status, read_code, read_metrics, read_status
from seqlab.runs.trainer import refusing_bad_flags
from seqlab.settings.code import Code, changed, continued, edited, listed
from seqlab.settings.compare import Config, flatten, in_folder, portable
from seqlab.settings.instantiate import check_types, instantiate
from seqlab.settings.migration import with_moved_targets, without_upgraded
from seqlab.settings.redaction import redact
from seqlab.settings.rules import TRAIN_TYPES
from seqlab.training import checkpoints
from seqlab.training import lightning_internals as internals
from seqlab.training.callbacks import check_supported, remove_fit_callbacks
from seqlab.training.loggers import Csv
from seqlab.weights.checkpoint import Blueprint, Checkpoint
from seqlab.weights.trust import read_trusted

log = logging.getLogger(__name__)


def settle(config: Config, builder: Builder) -> Config:
    """Check a resolved config, and fill in what follows from it alone, such as absolute paths."""
    config = with_moved_targets(config)  # as in a stored config.yaml
    check_types(config, TRAIN_TYPES)
    check_revision(config, config["init_from"])
    if config["ckpt_path"]:
        config = config | {"ckpt_path": str(Path(config["ckpt_path"]).expanduser().resolve())}
    elif scale := instantiate(config.get("loss_scale"), "loss_scale"):
        scale("cpu")  # or its settings would be checked only under 16-mixed
    return builder.settle(config)


def run(config: Config, builder: Builder) -> float | None:
    """Returns the monitored figure of the best checkpoint, which is what a sweeper optimises.

    `config` comes from `settle`. No step changes it: one that finds out more returns a new one.
    """
    job, path, start = builder.job, config["ckpt_path"], None
    if path:
        source = builder.checkpoint or read_trusted(path, config, job, sections=None)
        config = builder.read_data(config, source.blueprint)
        config, start = _resume(source, path, config, builder)
    else:
        config = builder.read_data(config)
    code = builder.code(__name__, config)

    with _folder_for(config, builder, code, start) as folder:  # start, resume, skip or refuse
        config = config | in_folder(config, folder.path) | {"seed": folder.status.seed}
        if folder.status.state == "finished":
            show_finished(config, builder, folder.status)
            _warn_of_other_code("Those results are from", read_code(folder.path), code)
            return read_metrics(folder.path).get(config["monitor"])
        if path := folder.resumes_from:  # the run's first command was given again
            source = read_trusted(path, config, job, sections=())
            config, start = _resume(source, path, without_upgraded(config), builder)

        seed_everything(config["seed"], verbose=False)
        with recording(config, builder, folder.status, code) as trainer:
            blueprint = builder.build(trainer, config, start)
            if job.scoring:
                digests = builder.scoring_code(blueprint, job.scoring)
                record = ScoringRecord(folder.path / SCORING, digests, job.scoring.expected)
                internals.add_callbacks(trainer, [record])
            blueprint = _begin(trainer, builder, blueprint, folder.status, start)
            if start:
                before = start.run.get("before", {})
            else:
                before = builder.before_first_step(trainer, config)
            best = _fit(trainer, builder, blueprint, before, start)
            metrics = before | builder.score(trainer, config, best)
            report(trainer, config, metrics)
    if job.is_first_rank and not job.keeps_weights:  # only now that the run counts as finished
        for checkpoint in folder.path.rglob("*.ckpt"):
            checkpoint.unlink()
    return metrics.get(config["monitor"])


def _resume(source: Checkpoint, path: str, given: Config, builder: Builder) -> tuple[Config, Start]:
    """The config, with what it leaves open as the checkpoint has it. A bad change is refused."""
    stored = source.blueprint.config
    config = resuming.over_checkpoint(builder.left_to_checkpoint(given, stored), stored)
    changes = resuming.changes_for(source, config, builder.rows)
    resuming.check_changes(source, config, changes, builder.resume_rules(config, stored))
    return config, Start(path, source, changes)


def _folder_for(
    config: Config, builder: Builder, code: Code, start: Start | None
) -> AbstractContextManager[RunFolder]:
    """A resumed run stays the same run. The jobs of a sweep from a checkpoint are new ones."""
    job, named, settings = builder.job, Path(config["output_dir"]), flatten(portable(config))
    seed = secrets.randbelow(2**32) if config["seed"] is None else config["seed"]
    wanted = Status(settings, builder.rows, seed=seed, drawn_from=builder.drawn_from)
    if start:
        code = continued(start.run.get("code", {}), code)
    if job.sweep or not start:
        wanted = replace(wanted, inputs=builder.input_digests(settings))
        return open_run_folder(named, wanted, code, job)

    wanted = replace(
        wanted,
        settings=settings | {"ckpt_path": None},
        id=start.run["id"],
        inputs=start.run.get("inputs", {}),
        follow_seed=start.run.get("follow_seed", []),
    )
    if continues := contains_checkpoint(named, start.path):
        resuming.refuse_to_rewind(start, last_checkpoint(named))
        if earlier := read_status(named):
            settings = earlier.settings | {key: new for key, (_, new) in start.changes.items()}
            wanted = replace(earlier, settings=settings, data=builder.rows)
            wanted = replace(wanted, state="running", error=None)
    return open_run_folder(named, wanted, code, job, continues)


def _begin(
    trainer: Trainer, builder: Builder, blueprint: Blueprint, status: Status, start: Start | None
) -> Blueprint:
    """Write the run's first files. Returns `blueprint`, with what a resume has to know."""
    job, config = builder.job, blueprint.config
    folder = Path(config["output_dir"])
    log.info("seed=%d", config["seed"])
    tell_of_an_idle_gpu(config, job)
    check_supported(trainer, resuming=start is not None)
    code = builder.code(__name__, config)  # init_from= may have brought another model's class
    if start:
        _warn_of_other_code("This run has so far had", start.run.get("code", {}), code)
        code = continued(start.run.get("code", {}), code)
    wandb_id = start_wandb(trainer, folder, job, status, start)
    record_start(trainer, config, job, status, code, resumed_from=start and start.path)
    if start:
        resuming.announce(start)
        if job.is_first_rank:
            resuming.bring_files_along(start, trainer, folder, job)
    else:
        for logger in trainer.loggers:
            if isinstance(logger, Csv) and logger.history():
                logger.rewind("")  # of an attempt that ended before its first checkpoint
    for_a_resume = {
        "id": status.id,
        "wandb_id": wandb_id,
        "data": status.data,
        "inputs": status.inputs,
        "code": code,
        "choices": job.choices,
        "links": job.links,
        "follow_seed": status.follow_seed,
        "drawn_from": status.drawn_from,
        "project": job.project,
    }
    return replace(blueprint, run=blueprint.run | for_a_resume)


def _fit(
    trainer: Trainer,
    builder: Builder,
    blueprint: Blueprint,
    before: dict[str, float],
    start: Start | None,
) -> str | None:
    """Returns the checkpoint to score. Without one, the weights in memory are scored.

    `before` are the scores of the starting weights, which a resume takes from its checkpoint.
    """
    module, config = builder.module, blueprint.config
    stored = replace(
        blueprint,
        config=redact(config),
        architecture=redact(blueprint.architecture),
        run=blueprint.run | {"before": before},
    )
    checkpoints.add_to_checkpoints(trainer, stored.stamp())
    if start:
        resuming.warn_of_unsaved_state(module, trainer.strategy.root_device)
    with refusing_bad_flags(config["trainer"]):
        path = start.path if start else None
        trainer.fit(module, datamodule=builder.data, ckpt_path=path, weights_only=True)

    remove_fit_callbacks(trainer)
    checkpoints.map_checkpoints(trainer)
    module.strict_loading = False  # it still holds whatever it leaves out of its own checkpoints
    best = checkpoints.best_checkpoint_of(trainer)
    return str(best.path) if best and trainer.strategy.broadcast(best.path.exists()) else None


def _warn_of_other_code(subject: str, then: Code, now: Code) -> None:
    if not then:
        log.warning("%s an earlier release.", subject)
        return
    # After an upgrade, the entry "seqlab" stands for all modules that came with it.
    versions = [name for name in changed(then, now) if "file" not in now[name]]
    if names := [*edited(then, now), *versions]:
        log.warning("%s other code: %s changed since.", subject, listed(names))

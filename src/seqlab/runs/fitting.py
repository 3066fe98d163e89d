"""What training does for any LightningModule: record the start, resume, and fit."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer

from seqlab.runs import resuming
from seqlab.runs.job import Job
from seqlab.runs.reads.record import carry_over, described
from seqlab.runs.results import record_start
from seqlab.runs.resuming import Start
from seqlab.runs.status import Status, read_status
from seqlab.runs.tracking import start_tracking
from seqlab.runs.trainer import refusing_bad_flags
from seqlab.settings.code import Code, changed, code_of_job, continued, edited, listed
from seqlab.settings.redaction import redact
from seqlab.training.checkpoints import BestCheckpoint, add_to_checkpoints
from seqlab.training.lightning_callbacks import check_supported, remove_fit_callbacks
from seqlab.training.loggers import Csv
from seqlab.weights.checkpoint import Blueprint

log = logging.getLogger(__name__)


def begin(
    trainer: Trainer, blueprint: Blueprint, job: Job, status: Status, start: Start | None
) -> Blueprint:
    """Write the run's first files. Returns `blueprint`, with what a resume has to know."""
    config = blueprint.config
    log.info("seed=%d", config["seed"])
    check_supported(trainer, resuming=start is not None)
    code = code_of_job(f"{__package__}.train", config)
    if start:
        warn_of_other_code("This run has so far had", start.run.get("code", {}), code)
        code = continued(start.run.get("code", {}), code)
    path, source = (start.path, start.source) if start else (None, None)
    wandb_id = start_tracking(trainer, Path(config["output_dir"]), job, status, source, path)
    record_start(trainer, config, job, status, code, resumed_from=path)
    if start:
        changes = (f", with {key}={new} (was {old})" for key, (old, new) in start.changes.items())
        step = start.source.training["step"]
        log.info("Resuming from step %d of %s%s", step, path, "".join(changes))
        if job.is_first_rank and (best := _best_checkpoint(trainer)):
            resuming.bring_best_along(start.source, Path(start.path), start.changes, best.path)
        if job.is_first_rank:
            _bring_reads_along(start, Path(config["output_dir"]), job)
    for logger in trainer.loggers:
        if isinstance(logger, Csv) and logger.history() and not start:
            logger.rewind("")  # of an attempt that ended before its first checkpoint
    run = {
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
    return replace(blueprint, run=blueprint.run | run)


def fit(
    trainer: Trainer,
    module: LightningModule,
    data: Any,
    blueprint: Blueprint,
    before: dict[str, float],
    start: Start | None,
) -> str | None:
    """Returns the checkpoint to score. Without one, the weights in memory are scored.

    `before` are the scores of the starting weights, which a resume takes from its checkpoint.
    """
    config, run = blueprint.config, blueprint.run | {"before": before}
    stored = replace(blueprint, config=redact(config), architecture=redact(blueprint.architecture))
    add_to_checkpoints(trainer, replace(stored, run=run).stamp())
    if start:
        resuming.warn_of_unsaved_state(module, trainer.strategy.root_device)
    with refusing_bad_flags(config["trainer"]):
        trainer.fit(module, datamodule=data, ckpt_path=start and start.path, weights_only=True)
    remove_fit_callbacks(trainer)
    module.strict_loading = False  # it still holds whatever it leaves out of its own checkpoints
    best = _best_checkpoint(trainer)
    return str(best.path) if best and trainer.strategy.broadcast(best.path.exists()) else None


def warn_of_other_code(subject: str, then: Code, now: Code) -> None:
    if not then:
        log.warning("%s an earlier release.", subject)
        return
    # After an upgrade, the entry "seqlab" stands for all modules that came with it.
    versions = [name for name in changed(then, now) if "file" not in now[name]]
    if names := [*edited(then, now), *versions]:
        log.warning("%s other code: %s changed since.", subject, listed(names))


def _bring_reads_along(start: Start, folder: Path, job: Job) -> None:
    """A run that goes on over changed files stands for both versions, and is reused for neither."""
    source = Path(start.path).parent.parent
    earlier = read_status(source) if (source / "checkpoints").is_dir() else None
    if earlier and earlier.id == start.run.get("id"):
        for line in carry_over(source, folder, job.launch)[:1]:
            log.warning("This run has read %s and that has changed since.", described(line))


def _best_checkpoint(trainer: Trainer) -> BestCheckpoint | None:
    return next((x for x in trainer.checkpoint_callbacks if isinstance(x, BestCheckpoint)), None)

"""Leave a job's results in its folder, and show them."""

import logging
import math
import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from textwrap import shorten
from typing import Any

import yaml
from lightning import Trainer
from rich.console import Console
from rich.table import Table

from seqlab.data.module import TextDataModule
from seqlab.errors import Interrupted
from seqlab.outputs.files import read_jsonl, write_json, write_text
from seqlab.outputs.terminal import printable
from seqlab.runs.details import DetailsWriter
from seqlab.runs.job import Job
from seqlab.runs.logs import SpawnedLogs, quieten
from seqlab.runs.provenance import record_provenance
from seqlab.runs.reads import hook
from seqlab.runs.reads.named import NamedPaths, named_paths, record_named
from seqlab.runs.reads.record import read_record, record_path
from seqlab.runs.reads.recorder import Recorder
from seqlab.runs.status import (
    CODE,
    Status,
    read_details,
    read_metrics,
    signatures,
)
from seqlab.runs.trainer import build_trainer
from seqlab.settings.code import Code
from seqlab.settings.compare import Config, flatten
from seqlab.settings.migration import records_sources
from seqlab.settings.redaction import redact, redact_text
from seqlab.tasks.base import Task
from seqlab.training import lightning_internals as internals
from seqlab.training.callbacks import HiddenHyperparameters
from seqlab.training.loggers import Wandb
from seqlab.training.module import engine_callbacks
from seqlab.training.predictions import SHOWN, PredictionWriter
from seqlab.training.signals import relaying

log = logging.getLogger(__name__)


@contextmanager
def recording(config: Config, job: Job, status: Status, code: Code) -> Iterator[Trainer]:
    """The run's Trainer. The files that the block reads are recorded in the run's folder."""
    files = {entry["file"] for entry in code.values() if entry.get("file")}
    with hook.watching(_recorder(config, job), files), _trainer(config, job, status) as trainer:
        yield trainer


def _recorder(config: Config, job: Job) -> Recorder:
    file = record_path(Path(config["output_dir"]), job.is_first_rank)
    return Recorder(file, named_paths(flatten(config)))


@contextmanager
def _trainer(config: Config, job: Job, status: Status) -> Iterator[Trainer]:
    """Its wandb run is closed when the block ends, however it ends."""
    quieten(job.is_first_rank)
    trainer = build_trainer(
        config,
        [SpawnedLogs(), NamedPaths(flatten(config)), HiddenHyperparameters()],
        run_id=status.id,
        sweep=job.sweep and job.sweep.name,
        hide_command=any(redact_text(word) != word for word in job.command),
    )
    failed, preempted = True, False
    try:
        with relaying(trainer):
            yield trainer
        failed = False
    except SystemExit as stop:  # between a Trainer's loops, it is submitit that takes the signal
        preempted = "SUBMITIT_EXECUTOR" in os.environ
        preempted |= isinstance(stop, Interrupted) and stop.signal != signal.SIGINT
        raise
    finally:
        for logger in trainer.loggers:
            if isinstance(logger, Wandb):
                logger.close(failed and not preempted, preempted)


def attach_task(trainer: Trainer, config: Config, task: Task) -> None:
    """Have the task's predictions written to the run's folder, whichever hooks it overrides."""
    writers = PredictionWriter(config["output_dir"]), DetailsWriter(config["output_dir"])
    internals.add_callbacks(trainer, [*writers, *engine_callbacks(task)])


def record_start(
    trainer: Trainer,
    config: Config,
    job: Job,
    status: Status,
    code: Code | None = None,
    **facts: Any,
) -> None:
    if not job.is_first_rank:
        return
    folder, config = Path(config["output_dir"]), redact(config)
    write_text(folder / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
    write_json(folder / CODE, code or {})
    record_provenance(folder, job, seed=config["seed"], data=status.data, **facts)
    for logger in trainer.loggers:
        if isinstance(logger, Wandb):
            logger.start()
        logger.log_hyperparams(config)


def record_cuts(config: Config, job: Job, task: Task, splits: Mapping[str, Any]) -> None:
    """`splits` has the encoded rows of each."""
    for name, rows in splits.items() if job.is_first_rank else ():
        task.count_cuts(rows).record(Path(config["output_dir"]), name)


def score(
    trainer: Trainer,
    task: Task,
    data: TextDataModule,
    prefix: str,
    path: str | None = None,
    as_test: bool = True,
) -> dict[str, float]:
    """The figures of the checkpoint at `path` or, without one, of the weights in memory."""
    task.test_prefix = prefix
    task.only_predicts = as_test and not data.split(data.test_split).is_scored
    stage = trainer.test if as_test else trainer.validate
    stage(task, datamodule=data, ckpt_path=path, weights_only=True, verbose=False)
    logged = trainer.callback_metrics
    return {name: float(x) for name, x in logged.items() if name.startswith(f"{prefix}/")}


def report(trainer: Trainer, config: Config, metrics: Mapping[str, float]) -> None:
    if not trainer.is_global_zero:
        return
    folder = Path(config["output_dir"])
    finite = {name: x if math.isfinite(x) else None for name, x in metrics.items()}  # valid JSON
    write_json(folder / "metrics.json", finite)
    written = [folder / "predictions.jsonl", folder / "val_predictions.jsonl"]
    written += sorted(folder.glob("test_*_predictions.jsonl"))
    predictions = next(filter(Path.exists, written), None)
    for logger in trainer.loggers:
        if isinstance(logger, Wandb):
            logger.log_results(finite, predictions, folder)

    _show(folder, metrics, predictions)


def show_finished(config: Config, job: Job, status: Status) -> None:
    if job.is_first_rank:
        folder = Path(config["output_dir"])
        if not (records_sources(status.format_version) or read_record(folder)):
            record_named(_recorder(config, job), flatten(config))  # so that a later edit counts
        log.info("This job has finished before. To run it again, name another folder.")
        _show(folder, {} if job.sweep else read_metrics(folder))


def _show(folder: Path, metrics: Mapping[str, Any], predictions: Path | None = None) -> None:
    console = Console(markup=False, emoji=False, highlight=False)  # "[red]" in a text is text
    if predictions:
        console.print(_examples(predictions))
    if metrics:
        console.print(_scores(metrics))
    for line in signatures(read_details(folder)):
        console.print(line, soft_wrap=True)
    console.print(f"Results are in {folder}", soft_wrap=True)


def _examples(path: Path, count: int = 4) -> Table:
    records = list(islice(read_jsonl(path), count))
    columns = [name for name in SHOWN if name in records[0]]
    table = Table(*columns)
    for record in records:
        values = (record.get(name, "") for name in columns)
        cells = (f"{x:.5g}" if isinstance(x, float) else str(x) for x in values)
        table.add_row(*(printable(shorten(cell, 160, placeholder=" …")) for cell in cells))
    return table


def _scores(metrics: Mapping[str, float]) -> Table:
    """One row for each metric, one column for each split."""
    metrics = {key if "/" in key else f"value/{key}": x for key, x in metrics.items()}
    splits, names = zip(*(key.split("/", 1) for key in metrics), strict=True)
    columns = list(dict.fromkeys(splits))
    table = Table("metric", *columns)
    for name in dict.fromkeys(names):
        values = (metrics.get(f"{split}/{name}") for split in columns)
        table.add_row(printable(name), *("" if x is None else f"{x:.5g}" for x in values))
    return table

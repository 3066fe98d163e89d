"""What a job records in its folder and in wandb, from its start to its scores."""

import logging
import math
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from textwrap import shorten
from typing import Any

import torch
import yaml
from lightning import Trainer
from rich.console import Console
from rich.table import Table

from seqlab.errors import Interrupted
from seqlab.outputs.files import read_jsonl, write_json, write_text
from seqlab.outputs.predictions import SHOWN, SHOWN_FILES
from seqlab.outputs.terminal import printable
from seqlab.runs.builder import Builder
from seqlab.runs.files_read import read_record, record_path
from seqlab.runs.inputs import NamedPaths, named_paths, record_named
from seqlab.runs.job import Job, new_id
from seqlab.runs.provenance import record_provenance
from seqlab.runs.resuming import Start, is_a_branch
from seqlab.runs.status import (
    CODE,
    Status,
    read_details,
    read_metrics,
    signatures,
)
from seqlab.runs.trainer import SpawnedLogs, build_trainer, quieten
from seqlab.runs.watching import Recorder, watching
from seqlab.settings.code import Code
from seqlab.settings.compare import Config, flatten
from seqlab.settings.migration import records_sources
from seqlab.settings.project import under_submitit
from seqlab.settings.redaction import redact, redact_text
from seqlab.training.callbacks import HiddenHyperparameters
from seqlab.training.loggers import Wandb
from seqlab.training.signals import relaying

log = logging.getLogger(__name__)


@contextmanager
def recording(config: Config, builder: Builder, status: Status, code: Code) -> Iterator[Trainer]:
    """The run's Trainer. The files that the block reads are recorded in the run's folder."""
    sources = {entry["file"] for entry in code.values() if entry.get("file")}
    with (
        watching(_recorder(config, builder), sources),
        _trainer(config, builder.job, status) as trainer,
    ):
        yield trainer


def _recorder(config: Config, builder: Builder) -> Recorder:
    file = record_path(Path(config["output_dir"]), builder.job.is_first_rank)
    return Recorder(file, named_paths(flatten(config), builder.known_by_rows))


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
        preempted = under_submitit()
        preempted |= isinstance(stop, Interrupted) and stop.signal != signal.SIGINT
        raise
    finally:
        for logger in trainer.loggers:
            if isinstance(logger, Wandb):
                logger.close(failed and not preempted, preempted)


def start_wandb(
    trainer: Trainer, folder: Path, job: Job, status: Status, start: Start | None
) -> str | None:
    """Returns the id of the wandb run. A resume goes on in the same run, and a branch in a new."""
    earlier = None
    if start and start.run.get("id") == status.id:
        earlier = start.run.get("wandb_id") or status.id
    logger = next((logger for logger in trainer.loggers if isinstance(logger, Wandb)), None)
    if logger is None or not job.is_first_rank:
        return earlier
    if start and earlier and is_a_branch(start, earlier, folder):
        log.info("The run has gone on from this checkpoint before, so wandb gets a new run.")
        return logger.start(new_id())
    return logger.start(earlier)


def record_start(
    trainer: Trainer,
    config: Config,
    job: Job,
    status: Status,
    code: Code,
    **facts: Any,
) -> None:
    if not job.is_first_rank:
        return
    folder, config = Path(config["output_dir"]), redact(config)
    write_text(folder / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
    write_json(folder / CODE, code)
    facts = {
        "seed": config["seed"],
        "data": status.data,
        "threads": torch.get_num_threads(),
    } | facts
    record_provenance(folder, job, **facts)
    for logger in trainer.loggers:
        if isinstance(logger, Wandb):
            logger.start()
        logger.log_hyperparams(config)


def report(trainer: Trainer, config: Config, metrics: Mapping[str, float]) -> None:
    if not trainer.is_global_zero:
        return
    folder = Path(config["output_dir"])
    # JSON has no NaN.
    finite = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
    write_json(folder / "metrics.json", finite)
    written = [path for pattern in SHOWN_FILES for path in sorted(folder.glob(pattern))]
    predictions = written[0] if written else None
    for logger in trainer.loggers:
        if isinstance(logger, Wandb):
            logger.log_results(finite, predictions, folder)

    _show(folder, metrics, predictions)


def show_finished(config: Config, builder: Builder, status: Status) -> None:
    if not builder.job.is_first_rank:
        return
    folder = Path(config["output_dir"])
    if not (records_sources(status.format_version) or read_record(folder)):
        record_named(_recorder(config, builder), flatten(config))  # so that a later edit counts
    log.info("This job has finished before. To run it again, name another folder.")
    _show(folder, {} if builder.job.sweep else read_metrics(folder))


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

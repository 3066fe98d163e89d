"""A run or a sweep keeps its rows when its command is given again, though a default has changed."""

import logging
from pathlib import Path

from seqlab.data.module import TextDataModule
from seqlab.runs.folder import runs_beside
from seqlab.runs.job import Job
from seqlab.runs.status import read_status
from seqlab.settings.compare import Config
from seqlab.settings.migration import FORMAT_VERSION, earlier_data_defaults, reads_other_split_names
from seqlab.task_runs.assemble import build_data
from seqlab.weights.checkpoint import Blueprint

log = logging.getLogger(__name__)


def data_with_stored_rows(config: Config, job: Job) -> tuple[Config, TextDataModule]:
    """New jobs of such a sweep get those rows too, so that all its jobs can be compared."""
    named = Path(config["output_dir"])
    found = runs_beside(named).values() if job.sweep else [read_status(named)]
    earlier = [status for status in found if status]
    stored_rows = [run.data for run in earlier if not reads_other_split_names(run.format_version)]
    if not stored_rows:
        return config, build_data(config)

    old_defaults = {
        key: value
        for run in earlier
        for key, value in earlier_data_defaults(run.format_version).items()
        if config["data"].get(key) != value and f"data.{key}" not in job.typed
    }
    as_before = config | {"data": config["data"] | old_defaults}
    for candidate in [as_before, config] if old_defaults else [config]:
        data = _of_format(3, candidate)
        if data.fingerprints() in stored_rows:
            log.info("The run gets the rows that this folder's earlier runs had.")
            return candidate, data
    return config, build_data(config)


def data_of_checkpoint(config: Config, trained: Blueprint, training: bool = True) -> TextDataModule:
    """For a resume or an evaluation."""
    return _of_format(trained.run.get("data_format", FORMAT_VERSION), config, training)


def _of_format(version: int, config: Config, training: bool = True) -> TextDataModule:
    data = build_data(config, training)
    data.format_version = version
    return data

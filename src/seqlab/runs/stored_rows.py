"""A run or a sweep keeps its rows when its command is given again, though a default has changed."""

import logging
from pathlib import Path

from seqlab.data.module import TextDataModule
from seqlab.runs.build import build_data
from seqlab.runs.folder import runs_beside
from seqlab.runs.job import Job
from seqlab.runs.status import read_status
from seqlab.settings.compare import Config
from seqlab.settings.migration import FORMAT_VERSION, earlier_data_defaults, reads_other_split_names
from seqlab.weights.checkpoint import Blueprint

log = logging.getLogger(__name__)


def data_with_stored_rows(config: Config, job: Job) -> tuple[Config, TextDataModule]:
    """New jobs of such a sweep get those rows too, so that all its jobs can be compared."""
    named = Path(config["output_dir"])
    earlier = [*filter(None, runs_beside(named).values() if job.sweep else [read_status(named)])]
    defaults = {
        key: value
        for status in earlier
        for key, value in earlier_data_defaults(status.format_version).items()
        if config["data"].get(key) != value and f"data.{key}" not in job.typed
    }
    stored = [x.data for x in earlier if not reads_other_split_names(x.format_version)]
    if stored:
        as_typed, as_before = config, config | {"data": config["data"] | defaults}
        for trial in [as_before, as_typed] if defaults else [as_typed]:
            data = _of_format(3, trial)
            if data.fingerprints() in stored:
                log.info("The run gets the rows that this folder's earlier runs had.")
                return trial, data
    return config, build_data(config)


def data_of_checkpoint(config: Config, trained: Blueprint, training: bool = True) -> TextDataModule:
    """For a resume or an evaluation."""
    return _of_format(trained.run.get("data_format", FORMAT_VERSION), config, training)


def _of_format(version: int, config: Config, training: bool = True) -> TextDataModule:
    data = build_data(config, training)
    data.format_version = version
    return data

"""A run or a sweep keeps its rows when its command is given again, though a default has changed."""

import logging
from pathlib import Path

from seqlab.data.module import TextDataModule
from seqlab.runs.build import build_data
from seqlab.runs.folder import runs_beside
from seqlab.runs.job import Job
from seqlab.runs.status import read_status
from seqlab.settings.compare import Config
from seqlab.settings.migration import earlier_data_defaults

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
    if defaults:
        trial = config | {"data": config["data"] | defaults}
        data = build_data(trial)
        if any(status.data == data.fingerprints() for status in earlier):
            log.info("The run gets the rows that this folder's runs had, under data: %s.", defaults)
            return trial, data
    return config, build_data(config)

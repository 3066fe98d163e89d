"""A sweeper for a list of jobs. Hydra takes sweepers from this namespace package alone."""

import json
from collections.abc import Sequence
from pathlib import Path

from hydra._internal.core_plugins import basic_sweeper


class JobList(basic_sweeper.BasicSweeper):
    """Runs the jobs in the sweep folder's jobs.json. Hydra's own sweeper can only run a grid."""

    def get_job_batch(self) -> Sequence[Sequence[str]]:
        assert self.config is not None
        (shared,) = super().get_job_batch()
        jobs = json.loads(Path(self.config.hydra.sweep.dir, "jobs.json").read_bytes())
        return [[*shared, *own] for own in jobs]

    def validate_batch_is_legal(self, batch: Sequence[Sequence[str]]) -> None:
        """A study has checked its configs, and composing each once more would slow every job."""

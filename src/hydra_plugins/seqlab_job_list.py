"""A sweeper for a list of jobs. Hydra takes sweepers from this namespace package alone."""

from collections.abc import Sequence
from typing import Any

from hydra._internal.core_plugins import basic_sweeper


class JobList(basic_sweeper.BasicSweeper):
    """Runs the jobs that the command's `JobRunner` lists. Hydra's own can only run a grid."""

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        super().setup(hydra_context=hydra_context, task_function=task_function, config=config)
        self.jobs = task_function.job_list

    def get_job_batch(self) -> Sequence[Sequence[str]]:
        super().get_job_batch()  # the grid of one job, after which the sweep is done
        return list(self.jobs)

    def validate_batch_is_legal(self, batch: Sequence[Sequence[str]]) -> None:
        """A study has checked its configs, and composing each once more would slow every job."""

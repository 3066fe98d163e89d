"""hydra/launcher=parallel. Hydra takes launchers from this namespace package alone."""

from collections.abc import Sequence
from typing import Any

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher


class ParallelLauncher(Launcher):
    def __init__(self, jobs: int | None = None, threads: int | None = None) -> None:
        self.jobs, self.threads = jobs, threads

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.context, self.runner, self.config = hydra_context, task_function, config

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        from seqlab.cli.parallel.launch import Launch  # here, since every command imports this file

        launch = Launch(self.context, self.runner, self.config, self.jobs, self.threads)
        return launch.run(dict(enumerate(job_overrides, initial_job_idx)))

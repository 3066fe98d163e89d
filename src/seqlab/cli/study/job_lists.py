"""Run a list of jobs as one Hydra sweep, under any launcher, and show how far they have come."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from seqlab.cli.composing.quoting import literal
from seqlab.cli.main import JobRunner, launch
from seqlab.outputs.files import write_json
from seqlab.reports.runs import Run
from seqlab.runs.folder import runs_beside
from seqlab.runs.job import new_id

Overrides = tuple[str, ...]


@dataclass
class Sweeps:
    runner: JobRunner
    total: int  # of the jobs in all sweeps
    done: int = 0
    ran: int = 0  # those of `done` that were not finished before
    seconds: float = 0.0

    def run(self, folder: Path, shared: list[str], jobs: list[Overrides]) -> dict[Overrides, Run]:
        write_json(folder / "jobs.json", jobs := list(dict.fromkeys(jobs)))
        job = replace(self.runner.job, launch=new_id())
        flags = ["hydra.sweeper._target_=hydra_plugins.seqlab_job_list.JobList"]
        flags += [f"hydra.sweep.dir={literal(str(folder))}", "hydra.sweep.subdir=${hydra.job.num}"]
        with self._showing_progress(folder, job.launch):
            launch(replace(self.runner, job=job), "train", ["--multirun", *shared, *flags])
        by_number = {run.status.job_name: run for run in _ended(folder, job.launch)}
        return {own: by_number[str(number)] for number, own in enumerate(jobs)}

    @contextmanager
    def _showing_progress(self, folder: Path, launch_id: str) -> Iterator[None]:
        """From a thread that watches the folder, since the jobs may run on other machines."""
        earlier = {x.folder for x in _ended(folder) if x.status.state == "finished"}
        before, start, stop = replace(self), time.monotonic(), threading.Event()

        def show() -> None:
            ended = {run.folder for run in _ended(folder, launch_id)}
            if self.done == before.done + len(ended):
                return
            self.done, self.ran = before.done + len(ended), before.ran + len(ended - earlier)
            self.seconds = before.seconds + time.monotonic() - start
            left = self.seconds / max(self.ran, 1) * (self.total - self.done)
            estimate = f", about {timedelta(seconds=round(left))} left" if self.ran else ""
            print(f"Study: {self.done} of {self.total} jobs done{estimate}", flush=True)

        def watch() -> None:
            while not stop.wait(2):
                show()

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            watcher.join()
        show()


def _ended(folder: Path, launch_id: str | None = None) -> list[Run]:
    """The sweep's finished and failed jobs: those of one launch, or else of all."""
    runs = (Run(*x) for x in runs_beside(folder / "0").items())
    ended = (x for x in runs if x.status.state in ("finished", "failed"))
    return [x for x in ended if launch_id in (None, x.status.launch)]

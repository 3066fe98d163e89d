"""Run lists of jobs, each in a sweep folder of its own, as one launch under any launcher."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from seqlab.cli.composing.quoting import literal
from seqlab.cli.main import JobRunner, launch
from seqlab.cli.study.progress import Progress
from seqlab.reports.runs import Run
from seqlab.runs.folder import runs_beside
from seqlab.runs.job import new_id
from seqlab.settings.compare import is_for_hydra

Overrides = tuple[str, ...]
MOST_WARNINGS = 5


class JobList(NamedTuple):
    folder: Path
    shared: list[str]
    jobs: list[Overrides]  # each one's own
    launcher: str  # as in `Recipe`


def run_lists(
    lists: Sequence[JobList], runner: JobRunner, top: Path, progress: Progress
) -> list[list[Run]]:
    """Each list's runs. Lists share a launch where they can, so that no slot waits for another."""
    found: dict[tuple[int, Overrides], Run] = {}
    for launcher in dict.fromkeys(own.launcher for own in lists):
        together = {index: own for index, own in enumerate(lists) if own.launcher == launcher}
        found |= _launch(together, runner, top, progress)
    return [[found[index, job] for job in own.jobs] for index, own in enumerate(lists)]


def _launch(
    lists: Mapping[int, JobList], runner: JobRunner, top: Path, progress: Progress
) -> dict[tuple[int, Overrides], Run]:
    places, commands, counts = {}, [], Counter[Path]()
    for index, own in lists.items():
        for overrides in dict.fromkeys(own.jobs):
            places[index, overrides] = own.folder, str(counts[own.folder])
            folder = f"hydra.sweep.dir={literal(str(own.folder))}"
            settings = [x for x in own.shared if not is_for_hydra(x)]
            commands.append(
                [*settings, *overrides, folder, f"hydra.sweep.subdir={counts[own.folder]}"]
            )
            counts[own.folder] += 1

    job = replace(runner.job, launch=new_id())
    flags = ["hydra.sweeper._target_=hydra_plugins.seqlab_job_list.JobList"]
    # Hydra would log each job's overrides, which may hold a secret.
    flags += [f"hydra.sweep.dir={literal(str(top))}", "++hydra.hydra_logging.root.level=WARNING"]
    arguments = ["--multirun", *next(iter(lists.values())).shared, *flags]
    assert job.log is not None
    try:
        with (
            progress.watching(list(counts), job.launch),
            job.log.open("a", 1, encoding="utf-8", errors="backslashreplace") as log,
            redirect_stdout(log),
            redirect_stderr(log),
        ):
            launch(replace(runner, job=job, job_list=commands), "train", arguments)
    finally:
        (top / "multirun.yaml").unlink(missing_ok=True)  # it has only the first list's settings

    ended = {
        (folder, status.job_name): Run(path, status)
        for folder in counts
        for path, status in runs_beside(folder / "0").items()
        if status.launch == job.launch
    }
    return {key: ended[place] for key, place in places.items()}


def warnings_of(runs: Sequence[Run]) -> list[str]:
    """The commonest in the runs' logs. Warnings that differ only in a number count as one."""
    examples: dict[str, str] = {}
    counts = Counter[str]()
    for run in runs:
        with suppress(OSError):
            log = (run.folder / "train.log").read_text(encoding="utf-8", errors="replace")
            kinds = {re.sub(r"\d+", "", x): x for x in re.findall(r"\[WARNING\] - (.*)", log)}
            examples = kinds | examples
            counts.update(list(kinds))
    return [
        f"Warning from {count} of the {len(runs)} runs: {examples[kind]}"
        for kind, count in counts.most_common(MOST_WARNINGS)
    ]

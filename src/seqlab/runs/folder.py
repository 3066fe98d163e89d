"""The one rule for a run's folder. Nothing in it is ever moved.

| The folder holds | The job |
| --- | --- |
| No run | Starts, and leaves other files alone |
| The same settings, data and code, unfinished | Resumes |
| The same, finished | Is skipped |
| Another run | Is refused or, in a sweep, gets a folder of its own |
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import chain, count
from pathlib import Path

from filelock import Timeout

from seqlab.errors import InputError, brief
from seqlab.outputs import predictions
from seqlab.outputs.cuts import CUTS
from seqlab.outputs.files import locked
from seqlab.outputs.predictions import is_picture_of_a_run
from seqlab.runs.files_read import FILES_READ, changed_since, described
from seqlab.runs.job import Job
from seqlab.runs.status import (
    CODE,
    COST,
    DETAILS,
    RESAMPLED,
    SCORED_ROWS,
    SCORING,
    STATUS,
    Status,
    edits_since,
    note_upgrade,
    read_status,
    write_status,
)
from seqlab.settings.code import Code, listed
from seqlab.settings.compare import differences
from seqlab.settings.redaction import redact, redact_text

RUN_LOCK = ".run.lock"
PATIENCE = 10  # seconds to wait for a folder: a killed job's workers take a moment to go
# A folder with none of these can be used again, as after a mistyped setting.
RESULTS = ["checkpoints/best.ckpt", "checkpoints/last.ckpt", "csv/version_0", "metrics.json"]
OUTPUTS = [
    *RESULTS,
    *("config.yaml", "provenance*.json", "git*.diff", CODE, "code.*.*.*.json", FILES_READ),
    *(*predictions.ALL_FILES, CUTS, DETAILS, RESAMPLED, SCORED_ROWS, COST, SCORING),
]


@dataclass(frozen=True)
class RunFolder:
    path: Path
    status: Status
    resumes_from: str | None  # its last.ckpt, unless the command has named a checkpoint in it


def last_checkpoint(folder: Path) -> Path:
    return folder / "checkpoints" / "last.ckpt"


def contains_checkpoint(folder: Path, checkpoint: str) -> bool:
    return Path(checkpoint).expanduser().resolve().is_relative_to(folder.resolve() / "checkpoints")


@contextmanager
def open_run_folder(
    named: Path, wanted: Status, code: Code, job: Job, continues: bool = False
) -> Iterator[RunFolder]:
    """The job's folder, whose status notes how the block ends. All ranks come to the same one.

    `named` is the folder that Hydra chose. With `continues`, ckpt_path= names a checkpoint in it.
    """
    wanted = _as_stored(wanted, job)
    with ExitStack() as in_use:
        with _choosing(job):
            path = _folder_in_sweep(named, wanted, code, job) if job.sweep else named
            # Rank 0 keeps the lock. In a sweep, a rank that arrives before it takes it briefly.
            if job.is_first_rank or (job.sweep and not _is_own(read_status(path), job)):
                in_use.enter_context(_in_use(path))
            status = wanted if continues else _status_in(path, wanted, code, job)
            if job.is_first_rank or job.sweep:
                write_status(path, status)
            if not job.is_first_rank:
                in_use.close()
        if job.on_claim:
            job.on_claim(path)
        with _noting_the_end(path, status, job):
            last = last_checkpoint(path)
            yield RunFolder(path, status, str(last) if last.exists() and not continues else None)


def note_failure(named: Path, wanted: Status, job: Job) -> None:
    """For a sweep's job, which may have failed before it had a folder."""
    if not job.is_first_rank:
        return
    wanted = replace(_as_stored(wanted, job), state="failed")
    with _choosing(job):
        runs = runs_beside(named)
        own = [path for path, found in runs.items() if _is_own(found, job)]
        failed_before = [
            path
            for path, found in runs.items()
            if found.state == "failed" and found.launch != job.launch
            if _is_empty_attempt(path, found, wanted)
        ]
        path = [*own, *failed_before, _free_folder(named)][0]
        status = runs[path] if own else wanted
        write_status(path, replace(status, state="failed", error=wanted.error))
    if job.on_claim:
        job.on_claim(path)


def runs_beside(named: Path) -> dict[Path, Status]:
    """Those of the sweep whose job Hydra gave the folder `named`. A damaged status is an error."""
    paths = chain(named.parent.glob(f"*/{STATUS}"), named.parent.glob(f"*/replaced/*/{STATUS}"))
    return {x.parent: status for x in sorted(paths) if (status := read_status(x.parent))}


def refuse_to_overwrite_a_run(path: Path) -> None:
    """For a file that the user names as a command's output."""
    path = path.resolve()
    patterns = [*OUTPUTS, STATUS, "train.log", "eval.log"]
    patterns += [f"{name}/*" for name in ("checkpoints", "csv", "tensorboard", "wandb", ".hydra")]
    runs = (folder for folder in path.parents if (folder / STATUS).is_file())
    names = [path.relative_to(run).as_posix() for run in runs]
    is_listed = any(fnmatchcase(x, y) for x in names for y in patterns)
    if is_listed or path.suffix == ".ckpt" or is_picture_of_a_run(path):
        raise InputError(f"{path} is a run's own file, and is not overwritten: name another.")


def _status_in(path: Path, wanted: Status, code: Code, job: Job) -> Status:
    """The earlier run's, if it is the same one. It then keeps its id and its seed."""
    if (found := read_status(path)) is None:
        if job.is_first_rank and (files := _files_in(path, OUTPUTS)):
            raise InputError(f"The run would overwrite {files[0]}: name another hydra.run.dir.")
        return wanted
    difference = difference_from(path, found, wanted, code, job)
    if difference and _has_results(path):
        raise InputError(
            f"{path} holds another run: {difference}. Name another hydra.run.dir, delete that "
            "folder, or go on with that run with ckpt_path=."
        )
    if difference:
        for file in _files_in(path, OUTPUTS) if job.is_first_rank or job.sweep else ():
            file.unlink()  # left by an attempt that had no results
        return wanted
    if job.is_first_rank and _has_results(path):
        note_upgrade(path, code)
    is_done = found.state == "finished" and (path / "metrics.json").exists()
    found = replace(found, launch=job.launch, job_name=job.name, error=None)
    found = replace(found, follow_seed=wanted.follow_seed, drawn_from=wanted.drawn_from)
    return replace(found, state="finished" if is_done else "running")


def difference_from(path: Path, found: Status, wanted: Status, code: Code, job: Job) -> str | None:
    """Why the run in `path`, whose status is `found`, is not the wanted one. None if it is."""
    for key, (old, new) in differences(found.settings, wanted.settings).items():
        return f"it has {key}={old}, not {new}"
    for split in differences(found.data, wanted.data):
        return f"its {split} split has other rows"
    for key, digest in wanted.inputs.items():
        if found.inputs.get(key, digest) != digest:
            return f"what {key} names has changed since"
    if names := edits_since(path, code):
        return f"the code of {listed(names)} has changed since"
    if not _is_own(found, job):  # or another rank of this job has started it just now
        for line in changed_since(path, job.launch):
            return f"{described(line)} has changed since"
    return None


def _folder_in_sweep(named: Path, wanted: Status, code: Code, job: Job) -> Path:
    """Hydra numbers the jobs of each launch from 0, so an earlier one may have any number."""
    same, never_started = [], []
    for path, found in runs_beside(named).items():
        if found.launch == job.launch and not _is_own(found, job):
            continue  # another job of this launch has it
        if not difference_from(path, found, wanted, code, job):
            same.append(path)
        elif _is_empty_attempt(path, found, wanted):
            never_started.append(path)
    own = [path for path in same if _is_own(read_status(path), job)]
    return [*own, *same, *never_started, _free_folder(named)][0]


def _free_folder(named: Path) -> Path:
    numbered = (named.with_name(str(number)) for number in count())
    return next(x for x in chain([named], numbered) if not _files_in(x, [STATUS, *OUTPUTS]))


def _files_in(folder: Path, patterns: list[str]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern)]


def _has_results(folder: Path) -> bool:
    return bool(_files_in(folder, RESULTS))


def _is_empty_attempt(path: Path, found: Status, wanted: Status) -> bool:
    """Whether the job in `path` had the wanted settings, and ended before its first result."""
    return not (_has_results(path) or differences(found.settings, wanted.settings))


def _is_own(status: Status | None, job: Job) -> bool:
    return status is not None and (status.launch, status.job_name) == (job.launch, job.name)


def _as_stored(status: Status, job: Job) -> Status:
    settings, overrides = redact(status.settings), [*map(redact_text, job.overrides)]
    status = replace(status, follow_seed=status.follow_seed or job.follow_seed)
    return replace(
        status, settings=settings, overrides=overrides, launch=job.launch, job_name=job.name
    )


@contextmanager
def _choosing(job: Job) -> Iterator[None]:
    """The jobs of a sweep may start at the same time, and must not choose the same folder."""
    with ExitStack() as stack:
        if job.sweep:
            stack.enter_context(locked(job.sweep / ".claim.lock", "a job that is starting here"))
        yield


@contextmanager
def _in_use(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / RUN_LOCK, f"the job in {folder} to end", PATIENCE))
        except Timeout as error:
            message = f"Another job is running in {folder}: wait, or name another."
            raise InputError(message) from error
        yield


@contextmanager
def _noting_the_end(path: Path, status: Status, job: Job) -> Iterator[None]:
    start = time.monotonic()

    def note(ended: Status) -> None:
        if job.is_first_rank and status.state != "finished":
            write_status(path, replace(ended, seconds=status.seconds + time.monotonic() - start))

    try:
        yield
    except BaseException as error:
        with suppress(OSError):  # there is a better error on its way
            if isinstance(error, Exception):
                note(replace(status, state="failed", error=redact_text(brief(error))))
            else:
                note(replace(status, state="interrupted"))
        raise
    note(replace(status, state="finished"))

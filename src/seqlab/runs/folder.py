"""A run's folder: which job owns it, its status, and how an earlier run is moved aside."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, Literal

from filelock import Timeout

from seqlab.compat.stored import without_added
from seqlab.errors import InputError, brief
from seqlab.outputs.files import write_json
from seqlab.outputs.locks import locked
from seqlab.runs.code import CODE
from seqlab.runs.job import Job, new_id
from seqlab.runs.redaction import redact, redact_text
from seqlab.runs.slurm import was_requeued
from seqlab.settings.compare import Settings

log = logging.getLogger(__name__)

STATUS, REPLACED, REFUSED = "status.json", "replaced", "refused"
DETAILS, RUN_LOCK = "metric_details.json", ".run.lock"
TRAINED = "trained"  # among the settings of seqlab-eval, the section with the training run's
PATIENCE = 10  # seconds to wait for a folder: a killed job's workers take a moment to go
# A run's files are listed by name, since the folder may hold the user's own files too.
OUTPUTS = ["checkpoints", "csv", "tensorboard", "wandb", "config.yaml", "metrics.json"]
OUTPUTS += ["predictions.jsonl", "val_predictions.jsonl", "before_predictions.jsonl"]
OUTPUTS += ["attention.png", "confusion.png", "provenance.json", "provenance.*.json"]
OUTPUTS += ["test_*_predictions.jsonl", "before_*_predictions.jsonl", DETAILS, CODE]
OUTPUTS += ["git.diff", "git.*.diff", STATUS]

Keep = Literal["nothing", "same_job", "all"]  # of what a folder holds when it is claimed


@dataclass(frozen=True)
class Status:
    settings: Settings  # as they were asked for: a seed that was left open is null here
    data: dict[str, Any]  # each split's fingerprint
    overrides: list[str] = field(default_factory=list)
    seed: int | None = None
    id: str = field(default_factory=new_id)  # also wandb's
    launch: str = ""
    state: Literal["running", "interrupted", "failed", "finished"] = "running"
    error: str | None = None
    inputs: dict[str, str] = field(default_factory=dict)  # by setting, the digest of what it names

    def is_same_job(self, other: "Status | None") -> bool:
        if other is None or self.data != other.data:
            return False
        if any(other.inputs.get(key, digest) != digest for key, digest in self.inputs.items()):
            return False
        return without_added(self.settings) == without_added(other.settings)


def read_status(folder: Path) -> Status | None:
    path = folder / STATUS
    if not path.is_file():
        return None
    try:
        return Status(**json.loads(path.read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a run's status ({brief(error)}): move it away.") from error


def read_metrics(folder: Path) -> dict[str, float | None]:
    metrics: dict[str, float | None] = json.loads((folder / "metrics.json").read_bytes())
    return metrics


def read_details(folder: Path) -> dict[str, dict[str, str]]:
    """By figure: its "direction" and its "signature", where they are known."""
    path = folder / DETAILS
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def signatures(details: dict[str, dict[str, str]]) -> list[str]:
    return [f"{name}: {x['signature']}" for name, x in details.items() if "signature" in x]


class RunFolder:
    def __init__(self, path: str | Path, job: Job) -> None:
        self.path, self.job = Path(path), job
        self.last_checkpoint = self.path / "checkpoints" / "last.ckpt"

    def holds(self, path: str) -> bool:
        return Path(path).expanduser().resolve().is_relative_to(self.path.resolve() / "checkpoints")

    def holds_run_to_continue(self, wanted: Status, same_command: bool) -> bool:
        """Whether the same job was interrupted or killed here. All ranks come to the same answer.

        A job that SLURM has requeued also goes on if it failed, as when another rank's node was
        lost, and does not start again if it had just finished. `same_command` is for a job with
        `ckpt_path=`, which its settings leave out.
        """
        found, wanted = read_status(self.path), replace(wanted, settings=redact(wanted.settings))
        if found is None or not wanted.is_same_job(found):
            return False
        if same_command and found.overrides != [*map(redact_text, self.job.overrides)]:
            return False
        is_unfinished = found.state in ("running", "interrupted")
        return self.last_checkpoint.exists() and (is_unfinished or was_requeued())

    def holds_another_run(self, wanted: Status, keep: Keep) -> bool:
        """Whether claiming the folder would move a run aside for one that has never started."""
        if keep == "all" or not (self.job.is_first_rank or self.job.sweep) or self._own_status():
            return False
        wanted = replace(wanted, settings=redact(wanted.settings))
        known = self._statuses_in_sweep().values() if keep == "same_job" else []
        return bool(_outputs(self.path)) and not any(map(wanted.is_same_job, known))

    @contextmanager
    def claimed(self, wanted: Status, keep: Keep) -> Iterator[Status]:
        """Make the folder this job's, and note how the block ends. Nothing is overwritten."""
        with self._taken(wanted, keep) as status:
            if self.job.on_claim:
                self.job.on_claim()
            try:
                yield status
            except Exception as error:
                self._write(replace(status, state="failed", error=redact_text(brief(error))))
                raise
            except BaseException:
                self._write(replace(status, state="interrupted"))
                raise
            self._write(replace(status, state="finished"))

    def note_failure(self, wanted: Status, message: str) -> None:
        """A sweep's job may fail before it has come to claim its folder."""
        if not self.job.is_first_rank:
            return
        with suppress(InputError):
            own, found = self._own_status(), read_status(self.path)
            if own or found is None or found.state == "failed":
                self._fail(own or wanted, "all" if own else "same_job", message)
                return self.job.on_claim() if self.job.on_claim else None
        # The folder is another run's, yet the sweep must learn of the failure.
        place = (self.job.sweep or self.path) / REFUSED / new_id()
        RunFolder(place, self.job)._fail(wanted, "all", message)

    def _fail(self, wanted: Status, keep: Keep, message: str) -> None:
        with self._taken(wanted, keep) as status:
            self._write(replace(status, state="failed", error=message))

    def _own_status(self) -> Status | None:
        status = read_status(self.path)
        return status if status and status.launch == self.job.launch else None

    @contextmanager
    def _taken(self, wanted: Status, keep: Keep) -> Iterator[Status]:
        """All ranks of a sweep's job come here, in any order, and come to the same answer."""
        wanted = replace(
            wanted,
            settings=redact(wanted.settings),
            overrides=[*map(redact_text, self.job.overrides)],
        )
        if not (self.job.is_first_rank or self.job.sweep):
            first = read_status(self.path)  # unless this rank is ahead of the first one
            first = first if first and wanted.is_same_job(first) else wanted
            yield first if keep == "same_job" else replace(first, state="running")
            return
        with ExitStack() as in_use:
            with locked(
                (self.job.sweep or self.path) / ".claim.lock", "a job that is starting here"
            ):
                # Whichever rank comes first may move files, so it must find the folder free.
                if self.job.is_first_rank or not wanted.is_same_job(self._own_status()):
                    in_use.enter_context(_in_use(self.path))
                status = self._claim(wanted, keep)
                if not self.job.is_first_rank:
                    in_use.close()  # the first rank holds it while the job runs
            yield status

    def _claim(self, wanted: Status, keep: Keep) -> Status:
        status = read_status(self.path) if keep == "same_job" else self._own_status()
        if keep == "all":
            status = wanted
        elif not wanted.is_same_job(status):
            self._set_aside()
            if keep == "same_job":
                self._take_back(wanted)
            status = read_status(self.path)
        status = status or wanted
        done = status.state == "finished" and (self.path / "metrics.json").exists()
        status = replace(
            status, launch=self.job.launch, state="finished" if done else "running", error=None
        )
        write_json(self.path / STATUS, asdict(status))
        return status

    def _set_aside(self) -> None:
        if _outputs(self.path):
            places = (self.path / REPLACED / str(number) for number in count(1))
            _move(self.path, place := next(x for x in places if not x.exists()))
            log.warning("The folder held another run, which is now in %s", place)

    def _take_back(self, wanted: Status) -> None:
        """Move this job's earlier files here. Adding a value to a grid renumbers its folders."""
        for folder, found in self._statuses_in_sweep().items():
            if found and found.launch != self.job.launch and wanted.is_same_job(found):
                try:
                    with _in_use(folder):
                        return _move(folder, self.path)
                except InputError:
                    continue

    def _statuses_in_sweep(self) -> dict[Path, Status | None]:
        sweep = self.job.sweep or self.path
        paths = [*sweep.glob(f"*/{STATUS}"), *sweep.glob(f"*/{REPLACED}/*/{STATUS}")]
        paths = paths if self.job.sweep else [self.path / STATUS]
        return {path.parent: read_status(path.parent) for path in paths}

    def _write(self, status: Status) -> None:
        if self.job.is_first_rank:
            try:
                write_json(self.path / STATUS, asdict(status))
            except OSError:
                if status.state == "finished":  # otherwise there is a better error on its way
                    raise


@contextmanager
def _in_use(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / RUN_LOCK, f"the job in {folder} to end", PATIENCE))
        except Timeout as error:
            message = f"Another job is running in {folder}: wait, or name another."
            raise InputError(message) from error
        yield


def _outputs(folder: Path) -> list[Path]:
    return [path for pattern in OUTPUTS for path in folder.glob(pattern)]


def _move(source: Path, target: Path) -> None:
    """The status goes last, so it never stands beside files that have yet to arrive."""
    target.mkdir(parents=True, exist_ok=True)
    for path in _outputs(source):
        path.rename(target / path.name)

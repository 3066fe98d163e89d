"""Which wandb run a job logs to. A resume goes on in the same run, and a branch is a new one."""

import logging
from pathlib import Path

from filelock import FileLock, Timeout
from lightning import Trainer

from seqlab.runs.folder import RUN_LOCK, holds
from seqlab.runs.job import Job, new_id
from seqlab.runs.status import Status
from seqlab.training.loggers import Wandb
from seqlab.weights.checkpoint import Checkpoint, read_checkpoint

log = logging.getLogger(__name__)


def start_tracking(
    trainer: Trainer,
    folder: Path,
    job: Job,
    status: Status,
    source: Checkpoint | None,
    path: str | None,
) -> str | None:
    """Returns the run's id, for the checkpoints. `source` is resumed from the file at `path`."""
    run = source.blueprint.run if source else {}
    earlier = (run.get("wandb_id") or status.id) if run.get("id") == status.id else None
    logger = next((x for x in trainer.loggers if isinstance(x, Wandb)), None)
    if logger is None or not job.is_first_rank:
        return earlier
    if source and path and earlier and _is_a_branch(Path(path), source, earlier, folder):
        log.info("The run has gone on from this checkpoint before, so wandb gets a new run.")
        return logger.start(new_id())
    return logger.start(earlier)


def _is_a_branch(path: Path, source: Checkpoint, run_id: str, folder: Path) -> bool:
    """The first resume in another folder leaves a note beside the checkpoint, for later ones."""
    step = source.training["step"]
    note = path.with_name(f".{run_id}-{step}.continued")
    if holds(folder, str(path)):
        return note.exists()
    last, lock = path.with_name("last.ckpt"), path.parent.parent / RUN_LOCK
    if last.exists() and read_checkpoint(last).training.get("step", 0) > step:
        return True
    try:
        if lock.exists():
            with FileLock(lock, timeout=0):  # which fails while the run itself is still going
                pass
        note.touch(exist_ok=False)
    except (OSError, Timeout):
        return True
    return False

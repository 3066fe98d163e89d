"""Have SLURM run a job again when its time is up, so that it resumes from its last checkpoint."""

import logging
import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from seqlab.errors import Interrupted, brief
from seqlab.settings.project import under_submitit

log = logging.getLogger(__name__)

REQUEUE_SIGNAL = getattr(signal, "SIGUSR1", None)  # Lightning's too; Windows has none


def in_batch_job() -> bool:
    """Not in an interactive one, which Lightning too knows by its name, nor in submitit's."""
    is_interactive = os.environ.get("SLURM_JOB_NAME") in ("bash", "interactive")
    return "SLURM_JOB_ID" in os.environ and not (is_interactive or under_submitit())


@contextmanager
def requeueing(is_first_rank: bool, keeps_its_folder: bool) -> Iterator[None]:
    """Within a Trainer's loops, `StopOnSignal` takes the signals, and saves before it stops.

    SIGTERM only stops the job. It may come from scancel, and SLURM requeues what it preempts.
    """
    if not in_batch_job() or threading.current_thread() is not threading.main_thread():
        yield
        return
    if is_first_rank and not keeps_its_folder:
        log.warning(
            "This job's folder is named after the time, so it cannot be requeued and resumed: "
            "add hydra.run.dir=logs/$SLURM_JOB_ID, or hydra.sweep.dir= for a sweep."
        )
    numbers = [x for x in (signal.SIGTERM, REQUEUE_SIGNAL) if x]

    def stop(number: int, frame: Any) -> None:
        for each in numbers:  # a second signal must not cut the clean-up short
            signal.signal(each, signal.SIG_IGN)
        raise Interrupted(number, quietly=not is_first_rank)

    earlier = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    except Interrupted as error:
        if error.signal == REQUEUE_SIGNAL and is_first_rank and keeps_its_folder and _requeue():
            raise Interrupted(error.signal, quietly=True) from None
        raise
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _requeue() -> bool:
    job = os.environ["SLURM_JOB_ID"]
    if array := os.environ.get("SLURM_ARRAY_JOB_ID"):  # or all jobs of the array might start again
        job = f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # which SLURM sends as it requeues
    try:
        subprocess.run(["scontrol", "requeue", job], check=True, timeout=60)
    except (OSError, subprocess.SubprocessError) as error:
        log.error("Could not requeue job %s (%s). Submit it again to resume.", job, brief(error))
        return False
    log.info("Requeued job %s. It resumes when it runs again.", job)
    return True

"""A slot: a process that stays from job to job, so that it pays for the imports once.

This module imports no torch, which reads the number of threads and the GPUs from the environment.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import psutil
from hydra.core.singleton import Singleton
from hydra.core.utils import JobStatus, run_job, setup_globals

from seqlab.cli.main import setting_up
from seqlab.cli.messages import explain
from seqlab.errors import InputError, Interrupted, brief

_NAMES = "SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"
SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


class Slot:
    """The launcher's end. Its process starts with its first job, and again after it has ended."""

    def __init__(self, variables: dict[str, str]) -> None:
        self.variables = variables
        self.process: Any = None

    def start_job(self, launch: bytes, config: Any, log: Path | None) -> None:
        """`launch` is what all jobs of the launch share, as a pickle."""
        if self.process is None or not self.process.is_alive():
            self.end()
            spawning = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
            self.pipe, theirs = spawning.Pipe()
            self.process = spawning.Process(target=_serve, args=(theirs, self.variables, log))
            self.process.start()
            theirs.close()
            self._launch = b""
        # In a thread, since a process that is still starting does not read its pipe.
        job = None if launch is self._launch else launch, config
        threading.Thread(target=_send, args=(self.pipe, job), daemon=True).start()
        self._launch = launch

    def result(self) -> tuple[JobStatus, Any] | None:
        """Once the pipe or the process is ready. None if the process has ended within its job."""
        with suppress(EOFError, OSError):
            if self.pipe.poll():
                status, value = self.pipe.recv()
                return status, value
        return None

    def end(self) -> int | None:
        """Returns the process's exit code."""
        if (process := self.process) is None:
            return None
        self.pipe.close()  # an idle process then leaves its loop
        process.join(30)
        process.kill()
        process.join()
        self.process = None
        return int(process.exitcode)


def _send(pipe: Connection, message: Any) -> None:
    with suppress(OSError):  # the launcher sees that the process has ended
        pipe.send(message)


def _serve(pipe: Connection, variables: dict[str, str], log: Path | None) -> None:
    os.environ |= variables
    multiprocessing.set_start_method(None, force=True)  # a loader's workers start as usual
    if log:
        with log.open("ab") as file:
            for stream in sys.stdout, sys.stderr:
                os.dup2(file.fileno(), stream.fileno())
    for number in SIGNALS:  # within a Trainer's loops, `StopOnSignal` takes them, and saves
        signal.signal(number, _stop)
    threading.Thread(target=_end_with_the_launcher, daemon=True).start()

    setup_globals()
    with setting_up(), suppress(EOFError):
        while True:
            launch, config = pipe.recv()
            if launch:
                state, context, runner = pickle.loads(launch)
                Singleton.set_state(state)
            done = run_job(runner, config, "hydra.sweep.dir", "hydra.sweep.subdir", context)
            value = done._return_value
            if done.status == JobStatus.FAILED:  # of a command without a folder, as predict is
                value = InputError(explain(value) or f"{type(value).__name__}: {brief(value)}")
            sys.stdout.flush()
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()  # for the slots that share its GPU
            pipe.send((done.status, value))


def _stop(number: int, frame: Any) -> None:
    for each in SIGNALS:  # a second signal must not cut the clean-up short
        signal.signal(each, signal.SIG_IGN)
    raise Interrupted(number)


def _end_with_the_launcher() -> None:
    """If that is killed, its jobs must not keep their folders locked."""
    launcher = multiprocessing.parent_process()
    assert launcher is not None
    wait([launcher.sentinel])
    own = psutil.Process()
    for process in *own.children(recursive=True), own:
        with suppress(psutil.Error):
            process.kill()

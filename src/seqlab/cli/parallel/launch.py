"""Hand a sweep's jobs to slots on this machine. Each slot takes the next job when it is free."""

import logging
import os
import signal
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import cloudpickle
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, configure_log, setup_globals
from omegaconf import open_dict

from seqlab.cli.main import AT_THE_END
from seqlab.cli.parallel.worker import SIGNALS, Slot
from seqlab.errors import InputError, Interrupted
from seqlab.runs.folder import note_failure
from seqlab.runs.status import Status

log = logging.getLogger(__name__)

MOST_DEFAULT_JOBS = 4  # without a GPU: each job needs about a gigabyte before it loads a model
ATTEMPTS = 2  # of a job whose process ends. The second resumes from the first one's checkpoint.
THREAD_VARIABLES = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"

_slots: list[Slot] = []


def slot_variables(jobs: int | None, threads: int | None) -> list[dict[str, str]]:
    """The environment variables of each slot."""
    for name, value in ("jobs", jobs), ("threads", threads):
        if value is not None and (type(value) is not int or value < 1):
            raise InputError(f"hydra.launcher.{name} is a whole number from 1 on, not {value!r}.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    gpus = _gpus()
    jobs = jobs or len(gpus) or min(cores or 1, MOST_DEFAULT_JOBS)
    threads = threads or max((cores or 1) // jobs, 1)
    shared = dict.fromkeys(THREAD_VARIABLES, str(threads))
    if not gpus:
        return [shared] * jobs
    return [shared | {"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} for slot in range(jobs)]


def _slots_with(variables: list[dict[str, str]]) -> list[Slot]:
    """A study or a search launches several times, and its slots stay until the command ends."""
    if [slot.variables for slot in _slots] != variables:
        _end_slots()
        _slots.extend(map(Slot, variables))
        AT_THE_END.callback(_end_slots)
    return _slots


def _end_slots() -> None:
    while _slots:
        _slots.pop().end()


def _gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them, which is also how SLURM hands them to a job."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name.strip() for name in visible.split(",") if name.strip() not in ("", "-1")]
    import torch

    return [str(number) for number in range(torch.cuda.device_count())]


class Launch:
    def __init__(
        self, context: Any, runner: Any, sweep: Any, jobs: int | None, threads: int | None
    ) -> None:
        """The first three are Hydra's: its context, the `JobRunner`, and the sweep's config."""
        self.context, self.runner, self.sweep = context, runner, sweep
        self.slots = _slots_with(slot_variables(jobs, threads))
        self.busy: dict[Slot, tuple[int, Any]] = {}  # with the job's number and config
        self.signal: int | None = None

    def run(self, jobs: Mapping[int, Sequence[str]]) -> list[JobReturn]:
        """`jobs` has each job's overrides, by its number."""
        setup_globals()
        configure_log(self.sweep.hydra.hydra_logging, self.sweep.hydra.verbose)
        log.info("Launching %d jobs, %d at a time", len(jobs), len(self.slots))
        shared = cloudpickle.dumps((Singleton.get_state(), self.context, self.runner))
        waiting, attempts, results = deque(jobs), Counter[int](), dict[int, JobReturn]()
        with self._relaying_signals():
            while self.busy or (waiting and not self.signal):
                for slot in self.slots:
                    if waiting and not self.signal and slot not in self.busy:
                        number = waiting.popleft()
                        config = self._config(number, jobs[number])
                        slot.start_job(shared, config, self.runner.job.log)
                        self.busy[slot] = number, config
                        attempts[number] += 1
                slot = self._next_to_end()
                number, config = self.busy.pop(slot)
                if (result := slot.result()) is None:
                    code = slot.end()
                    if self.signal or attempts[number] < ATTEMPTS:
                        waiting.appendleft(number)
                        continue
                    result = self._note_crash(config, jobs[number], code)
                elif result[1] is None and "CUDA_VISIBLE_DEVICES" in slot.variables:
                    slot.end()  # the job may have failed, and some errors leave CUDA unusable
                results[number] = JobReturn(list(jobs[number]), status=result[0])
                results[number].return_value = result[1]
        if self.signal:
            raise Interrupted(self.signal)
        return [results[number] for number in jobs]

    def _config(self, number: int, overrides: Sequence[str]) -> Any:
        config = self.context.config_loader.load_sweep_config(self.sweep, list(overrides))
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = number
        return config

    def _next_to_end(self) -> Slot:
        """A loader's workers inherit the pipe, so it may stay open after its process has ended."""
        while True:
            ready = wait([slot.pipe for slot in self.busy], timeout=0.5)
            for slot in self.busy:
                if slot.pipe in ready or not slot.process.is_alive():
                    return slot

    def _note_crash(
        self, config: Any, overrides: Sequence[str], code: int | None
    ) -> tuple[JobStatus, Any]:
        """As any failed job of a sweep does, it gives None, and its folder has the cause."""
        error = f"Its process ended {ATTEMPTS} times, the last time with exit code {code}."
        if code == -9:
            error += " Memory may have run out: lower hydra.launcher.jobs or the batch size."
        if "trainer" not in config:
            return JobStatus.FAILED, InputError(error)
        sweep = Path(config.hydra.sweep.dir).resolve()
        folder = sweep / str(config.hydra.sweep.subdir)
        job = replace(self.runner.job, overrides=list(overrides), sweep=sweep, name=folder.name)
        note_failure(folder, Status({}, data={}, error=error), job)
        return JobStatus.COMPLETED, None

    @contextmanager
    def _relaying_signals(self) -> Iterator[None]:
        """Each running job saves and stops, and no further one starts."""

        def relay(number: int, frame: Any) -> None:
            is_second_ctrl_c = number == self.signal == signal.SIGINT
            self.signal = self.signal or number
            for slot in self.busy:
                if is_second_ctrl_c:
                    slot.process.kill()
                elif slot.process.is_alive():
                    # Ctrl-C has reached them too, and must not count twice.
                    os.kill(slot.process.pid, signal.SIGUSR2 if number == signal.SIGINT else number)

        earlier = {number: signal.signal(number, relay) for number in SIGNALS}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

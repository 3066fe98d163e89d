"""Run a command in real processes, which can be killed, without importing all each time."""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import torch
from lightning import Callback, LightningModule
from lightning.fabric.utilities.rank_zero import _get_rank
from lightning.pytorch.utilities import rank_zero_only

from seqlab.cli import main, study, tries
from seqlab.task_runs import writers
from seqlab.tasks.base import Task
from tests.families import skip_if_left_out
from tests.speed import speed_up

SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload([__name__, "seqlab.runs.train", "tests.helpers", "tests.warm"])


class Killer(Callback):
    """Signals its whole process group, as a terminal or a scheduler does, at a hook's nth call."""

    def __init__(self, hook, nth, number=signal.SIGKILL):
        self.hook, self.left, self.number = hook, nth, number

    def setup(self, trainer, task, stage):
        def count(*args, **kwargs):
            self.left -= not trainer.sanity_checking
            if self.left == 0:
                kill = f"kill -{int(self.number)} -{os.getpgrp()}"
                subprocess.run(kill, shell=True, start_new_session=True, check=True)

        def torn_save(checkpoint, file, save=torch.save, **options):
            save(checkpoint, file, **options)
            if hasattr(file, "name"):  # and not a message to another rank
                file.truncate(file.tell() // 2)
                count()
                file.seek(0)
                save(checkpoint, file)

        if stage == "fit" and self.hook == "save":
            torch.save = torn_save
        elif self.hook != "save":
            setattr(self, self.hook, count)


def _run(folder, arguments, environment, killer, command):
    os.setsid()
    speed_up()
    writers.PredictionWriter._draw = lambda writer, task: None
    multiprocessing.set_start_method("fork", force=True)  # for the loader's workers
    os.chdir(folder)
    os.environ.update(environment)
    os.environ.pop("WANDB_SERVICE", None)  # an earlier test's, which a kill here would not end
    rank_zero_only.rank = _get_rank() or 0  # as Lightning does when it is imported
    if killer:
        own = Task.configure_callbacks
        Task.configure_callbacks = lambda task: [killer, *own(task)]
        LightningModule.configure_callbacks = lambda module: [killer]
    sys.argv = [f"seqlab-{command}", *map(str, arguments)]
    {"study": study.main, "try": tries.main}.get(command, lambda: main.run(command))()


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return str(free.getsockname()[1])


def launch(
    folder, *arguments, ranks=1, killer=None, killed_rank=0, command="train", variables=None
):
    """Each rank's exit code. Several are started from outside, as torchrun starts them.

    `variables` has each rank's environment variables, for another way to start them.
    """
    skip_if_left_out(arguments)
    port, processes = free_port(), []
    usual = [{"LOCAL_RANK": str(x), "MASTER_PORT": port} if ranks > 1 else {} for x in range(ranks)]
    for rank, place in enumerate(variables or usual):
        environment = dict(os.environ) | place | {"HYDRA_FULL_ERROR": "0"}
        own = killer if rank == killed_rank else None
        processes.append(
            SERVER.Process(target=_run, args=(folder, arguments, environment, own, command))
        )
        processes[-1].start()
    try:
        for process in processes:
            process.join(90)
        return [process.exitcode for process in processes]
    finally:
        for process in processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

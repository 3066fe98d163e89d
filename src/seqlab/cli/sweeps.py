"""A sweep's jobs: check their ranks, go on past a failed one, and list the failures at the end."""

import gc
import logging
import os
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from seqlab.cli.composing.sweep_loader import use_sweep_loader
from seqlab.cli.messages import explain
from seqlab.errors import InputError, brief
from seqlab.outputs.terminal import printable
from seqlab.runs.folder import note_failure
from seqlab.runs.job import Job
from seqlab.runs.status import STATUS, Status, read_status
from seqlab.settings.compare import flatten, portable
from seqlab.settings.project import under_submitit
from seqlab.settings.redaction import redact_text

log = logging.getLogger(__name__)


class Sweep(Callback):
    """Hydra tells only a callback where a sweep is. The jobs may run on other machines."""

    folder: Path | None = None
    is_search = False

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        Sweep.folder = Path(str(config.hydra.sweep.dir)).resolve()
        Sweep.is_search = not config.hydra.sweeper._target_.endswith("BasicSweeper")
        use_sweep_loader(config)


def run_job(run: Callable[[], Any], config: Callable[[], dict[str, Any]], job: Job) -> Any:
    """A failure is noted in the job's folder, and gives None, which a sweeper takes for one.

    `config` gives the job's config, as far as it had been resolved by then.
    """
    try:
        return run()
    except Exception as error:
        known = explain(error)
        message = redact_text(known or f"{type(error).__name__}: {brief(error)}.")
        log.error("This job failed: %s", message, exc_info=known is None)
        wanted = Status(flatten(portable(config())), data={}, error=message)
        note_failure(Path(config()["output_dir"]), wanted, job)
        return None  # not the error: its traceback would keep the model in memory
    finally:
        gc.collect()  # a Trainer is full of cycles


def account_for_failures(launch: str) -> None:
    """Exit non-zero if a grid's job has failed. A search expects some of its trials to."""
    if Sweep.folder is None:
        return
    found = {path.parent: read_status(path.parent) for path in Sweep.folder.rglob(STATUS)}
    jobs = {folder: x for folder, x in found.items() if x and x.launch == launch}
    failed = {folder: x for folder, x in jobs.items() if x.state != "finished"}
    for folder in sorted(failed, key=lambda path: (len(path.name), path)):
        status = failed[folder]
        cause = printable(status.error or status.state)
        print(f"Failed: {folder} ({' '.join(status.overrides)}): {cause}", file=sys.stderr)
    if failed and (len(failed) == len(jobs) or not Sweep.is_search):
        first = failed[min(failed)]
        cause = printable(first.error or "")
        sys.exit(f"Error: {len(failed)} of {len(jobs)} jobs failed. {cause}".strip())


def check_ranks(trainer: dict[str, Any]) -> None:
    strategy, tasks = str(trainer["strategy"]), 1
    if under_submitit():
        import submitit

        job = submitit.JobEnvironment()
        tasks = job.num_tasks
        if tasks > 1 and job.cluster == "local":  # on SLURM, Lightning finds these by itself
            port = 15_000 + zlib.crc32(job.job_id.encode()) % 10_000
            os.environ |= {"LOCAL_RANK": str(job.local_rank), "MASTER_PORT": str(port)}
    elif max(int(os.environ.get(name, 1)) for name in ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS")) > 1:
        raise InputError(
            "Each rank that torchrun or srun has started would run a sweep of its own: "
            "start one process, with hydra/launcher=slurm."
        )
    ranks = _devices(trainer) * trainer["num_nodes"]
    spawns = tasks == trainer["num_nodes"] == 1 and ("spawn" in strategy or "fork" in strategy)
    if ranks != tasks and not spawns:
        raise InputError(
            "Every rank would run the whole sweep again. Add trainer.strategy=ddp_spawn, or have "
            "hydra/launcher=slurm or submitit_local start the ranks, with trainer.devices equal "
            "to hydra.launcher.tasks_per_node."
        )


def _devices(trainer: dict[str, Any]) -> int:
    devices = trainer["devices"]
    if devices not in ("auto", -1, "-1"):
        return devices if isinstance(devices, int) else len(str(devices).strip("[],").split(","))
    import torch

    return 1 if trainer["accelerator"] == "cpu" else max(torch.accelerator.device_count(), 1)

"""See that all ranks of a sweep's job train its settings, which a relaunched sweep would not."""

import os
import zlib
from typing import Any

from seqlab.errors import InputError


def check_ranks(trainer: dict[str, Any]) -> None:
    strategy, tasks = str(trainer["strategy"]), 1
    if "SUBMITIT_EXECUTOR" in os.environ:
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

"""See that the ranks which Lightning expects are the processes that really run."""

import os
from typing import Any

from lightning import Trainer
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from seqlab.errors import InputError
from seqlab.training import lightning_internals as internals


def environment_plugins(plugins: list[Any]) -> list[ClusterEnvironment]:
    """A SLURM job of one task starts its other ranks itself, as on any machine.

    Lightning would wait for SLURM to start them, and take each process for rank 0 of 1.
    """
    is_given = any(isinstance(plugin, ClusterEnvironment) for plugin in plugins)
    if is_given or TorchElasticEnvironment.detect() or not SLURMEnvironment.detect():
        return []
    if os.environ["SLURM_NTASKS"] == "1":
        return [LightningEnvironment()]
    try:
        return [SLURMEnvironment()]
    except RuntimeError as error:
        raise InputError(f"Lightning cannot run in this SLURM job. {error}") from error


def check_started_ranks(trainer: Trainer) -> None:
    environment = internals.cluster_environment_of(trainer)
    if isinstance(environment, TorchElasticEnvironment):
        launcher, started = "torchrun", environment.world_size()
    elif isinstance(environment, SLURMEnvironment):
        launcher, started = "srun", environment.world_size()
    else:
        return
    wanted = trainer.num_devices * trainer.num_nodes
    if wanted == 1 and launcher == "srun" and not _runs_in_several_tasks():
        return
    if internals.spawns_its_ranks(trainer):
        raise InputError(
            f"{launcher} has started the ranks, and each would spawn more: set "
            "trainer.strategy=ddp."
        )
    if wanted != started:
        raise InputError(
            f"{launcher} starts {started} processes, and trainer.devices times trainer.num_nodes "
            f"is {wanted}: make them equal, with trainer=ddp. For separate runs, use a job array."
        )
    try:
        environment.validate_settings(trainer.num_devices, trainer.num_nodes)
    except ValueError as error:
        raise InputError(f"The trainer settings do not fit {launcher}'s. {error}") from error


def _runs_in_several_tasks() -> bool:
    """A batch script without srun runs once, however many tasks it has asked for."""
    in_step, number = (int(os.environ.get(f"SLURM_{x}") or 0) for x in ("STEP_NUM_TASKS", "PROCID"))
    return in_step > 1 or number > 0

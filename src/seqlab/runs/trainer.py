"""From the `trainer`, `callbacks` and `logger` sections to a Trainer, its ranks and its log."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from annotated_types import Ge
from lightning import Callback, LightningModule, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import Checkpoint, ProgressBar, RichProgressBar, TQDMProgressBar
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from seqlab.errors import InputError
from seqlab.outputs.terminal import PrintableFormatter, can_redraw
from seqlab.ranges import NonNegativeFloat, NonNegativeInt, PositiveInt, Probability, Share
from seqlab.settings.compare import Config
from seqlab.settings.instantiate import check_types, instantiate, locate
from seqlab.training import lightning_internals as internals
from seqlab.training.callbacks import ProgressLines, Tf32
from seqlab.training.checkpoints import AtomicCheckpointIO
from seqlab.training.loss_scale import DynamicScale, fp16_plugin

_LIMIT = Annotated[int, Ge(-1)] | None  # -1 stands for no limit
_BATCHES = NonNegativeInt | Probability | None  # a number of batches, or a share of them
# Lightning's own hints have no ranges.
FLAG_TYPES = {
    "max_epochs": _LIMIT,
    "max_steps": _LIMIT,
    "min_epochs": NonNegativeInt | None,
    "min_steps": NonNegativeInt | None,
    "num_nodes": PositiveInt,
    "accumulate_grad_batches": PositiveInt,
    "gradient_clip_val": NonNegativeFloat | None,
    "gradient_clip_algorithm": Literal["norm", "value"] | None,
    "val_check_interval": PositiveInt | Share | str | None,
    "check_val_every_n_epoch": PositiveInt | None,
    "limit_train_batches": _BATCHES,
    "limit_val_batches": _BATCHES,
    "limit_test_batches": _BATCHES,
    "overfit_batches": _BATCHES,
    "num_sanity_val_steps": _LIMIT,
    "log_every_n_steps": NonNegativeInt | None,
}


def build_trainer(
    config: Config, callbacks: Sequence[Callback] = (), **runtime_kwargs: Any
) -> Trainer:
    """Each logger and callback gets those of the `runtime_kwargs` that its signature names."""
    flags = dict(config["trainer"])
    check_types(flags, FLAG_TYPES, "trainer")
    plugins = [*instantiate(flags.pop("plugins", []), "trainer.plugins"), AtomicCheckpointIO()]
    plugins += environment_plugins(plugins)
    if flags["precision"] in (16, "16", "16-mixed"):
        strategy = flags["strategy"]
        if isinstance(strategy, dict) and hasattr(locate(strategy, "trainer.strategy"), "shard"):
            raise InputError(
                "Lightning cannot shard under trainer.precision=16-mixed: use bf16-mixed or "
                "32-true, or trainer=ddp."
            )
        scale = instantiate(config.get("loss_scale"), "loss_scale") or DynamicScale
        plugins.append(fp16_plugin(flags["accelerator"], scale))
        del flags["precision"]

    def listed(group: str) -> list[Any]:
        nodes = {name: x for name, x in (config.get(group) or {}).items() if x is not None}
        for name, node in nodes.items():
            if not (isinstance(node, dict) and "_target_" in node):
                raise InputError(
                    f"{group}.{name} has no _target_, so nothing would read it: add one, or choose "
                    f"a {group}= that has {name}."
                )
        return [instantiate(x, f"{group}.{name}", **runtime_kwargs) for name, x in nodes.items()]

    callbacks = _with_one_progress_bar([*listed("callbacks"), *callbacks])
    if (tf32 := config.get("tf32")) is not None:
        check_types({"tf32": tf32}, {"tf32": bool})
        callbacks.append(Tf32(tf32))
    # Lightning refuses a callback whose flag is off, and adds one of its own where a flag is on.
    for flag, kind in ("enable_progress_bar", ProgressBar), ("enable_checkpointing", Checkpoint):
        if not flags.get(flag, True):
            callbacks = [callback for callback in callbacks if not isinstance(callback, kind)]
        flags[flag] = any(isinstance(callback, kind) for callback in callbacks)

    internals.remember_entry_points()
    try:
        loggers = listed("logger") or False
        trainer: Trainer = instantiate(
            flags, "trainer", plugins=plugins, callbacks=callbacks, logger=loggers
        )
    except MisconfigurationException as error:
        raise InputError(
            f"The Trainer cannot start with accelerator={flags['accelerator']} and "
            f"devices={flags['devices']}: {' '.join(str(error).split())} "
            "Change the trainer settings; trainer=cpu runs anywhere."
        ) from error
    check_started_ranks(trainer)
    return trainer


def _with_one_progress_bar(callbacks: list[Callback]) -> list[Callback]:
    """An added bar replaces the default one. Where the output is a file, plain lines do."""
    bars = [callback for callback in callbacks if isinstance(callback, ProgressBar)]
    kept = [callback for callback in callbacks if callback not in bars[:-1]]
    if can_redraw(sys.stdout):
        return kept
    drawn = TQDMProgressBar, RichProgressBar  # a subclass is the user's choice, and stays
    return [ProgressLines() if type(callback) in drawn else callback for callback in kept]


@contextmanager
def refusing_bad_flags(flags: Config) -> Iterator[None]:
    """Lightning checks some flags only once it knows the data, such as `val_check_interval`."""
    try:
        yield
    except ValueError as error:
        named = [flag for flag in flags if f"`{flag}`" in str(error)]
        if isinstance(error, InputError) or not named:
            raise
        raise InputError(
            f"trainer.{named[0]}={flags[named[0]]} does not fit this run: "
            f"{' '.join(str(error).split())}"
        ) from error


# The ranks that Lightning expects have to be the processes that really run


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
    tasks_in_step = int(os.environ.get("SLURM_STEP_NUM_TASKS") or 0)
    return tasks_in_step > 1 or int(os.environ.get("SLURM_PROCID") or 0) > 0


# The terminal and the log file get our lines once, and none of Lightning's tips


def quieten(is_first_rank: bool) -> None:
    if not is_first_rank:
        logging.getLogger("seqlab").setLevel(logging.ERROR)
    logging.getLogger("lightning").handlers.clear()  # Hydra's handlers print each line already
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    # Rows are tokenised beforehand, so loading them needs no workers.
    warnings.filterwarnings("ignore", ".*does not have many workers")
    warnings.filterwarnings(
        "ignore", "You have overridden `(on_before_batch_transfer|transfer_batch)"
    )
    warnings.filterwarnings("ignore", "You're using the WeightAveraging callback with a model")
    # Scoring goes without the callbacks of training, and a resume drops one only when told to.
    warnings.filterwarnings("ignore", "Be aware that when using `ckpt_path`, callbacks used")
    warnings.filterwarnings("ignore", "You're resuming from a checkpoint that ended before")
    warnings.filterwarnings("ignore", "It is recommended to use `self.log.*sync_dist=True")
    warnings.filterwarnings("ignore", ".*is not supported by the model summary")
    warnings.filterwarnings("ignore", r".*isinstance\(treespec, LeafSpec\)")


class SpawnedLogs(Callback):
    """A rank that ddp_spawn starts has none of this process's handlers and filters."""

    def __init__(self) -> None:
        self.pid, self.level = os.getpid(), logging.getLogger("seqlab").getEffectiveLevel()
        files = (x for x in logging.root.handlers if isinstance(x, logging.FileHandler))
        self.files = {file.baseFilename: file.formatter for file in files}

    def setup(self, trainer: Trainer, task: LightningModule, stage: str) -> None:
        if os.getpid() == self.pid or logging.root.handlers:  # a forked rank has them
            return
        logging.root.addHandler(console := logging.StreamHandler(sys.stdout))
        console.setFormatter(PrintableFormatter())
        for name, formatter in self.files.items():
            logging.root.addHandler(file := logging.FileHandler(name, encoding="utf-8"))
            file.setFormatter(formatter)
        logging.getLogger("seqlab").setLevel(self.level)
        quieten(trainer.is_global_zero)

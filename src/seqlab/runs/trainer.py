"""From the `trainer`, `callbacks` and `logger` sections to Lightning's Trainer."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from annotated_types import Ge
from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import Checkpoint, ProgressBar, RichProgressBar, TQDMProgressBar

from seqlab.errors import InputError
from seqlab.outputs.progress import can_redraw
from seqlab.ranges import NonNegativeFloat, NonNegativeInt, PositiveInt, Probability, Share
from seqlab.runs.cluster import check_started_ranks, environment_plugins
from seqlab.settings.compare import Config
from seqlab.settings.instantiate import check_types, instantiate, locate
from seqlab.training.checkpoints import AtomicCheckpointIO
from seqlab.training.loss_scale import DynamicScale, fp16_plugin
from seqlab.training.progress_lines import ProgressLines
from seqlab.training.tf32 import Tf32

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

    callbacks = [*listed("callbacks"), *callbacks]
    bars = [x for x in callbacks if isinstance(x, ProgressBar)]
    callbacks = [x for x in callbacks if x not in bars[:-1]]  # an added one replaces the default
    if not can_redraw(sys.stdout):
        drawn = TQDMProgressBar, RichProgressBar  # a subclass is the user's choice, and stays
        callbacks = [ProgressLines() if type(x) in drawn else x for x in callbacks]
    if (tf32 := config.get("tf32")) is not None:
        check_types({"tf32": tf32}, {"tf32": bool})
        callbacks.append(Tf32(tf32))
    # Lightning refuses a callback whose flag is off, and adds one of its own where a flag is on.
    for flag, kind in ("enable_progress_bar", ProgressBar), ("enable_checkpointing", Checkpoint):
        callbacks = [c for c in callbacks if flags.get(flag, True) or not isinstance(c, kind)]
        flags[flag] = any(isinstance(callback, kind) for callback in callbacks)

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

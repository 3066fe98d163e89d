"""From the `trainer`, `callbacks` and `logger` sections to Lightning's Trainer."""

from collections.abc import Sequence
from typing import Any

from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import Checkpoint, ProgressBar

from seqlab.errors import InputError
from seqlab.settings.compare import Config
from seqlab.settings.instantiate import instantiate, locate
from seqlab.training.checkpoints import AtomicCheckpointIO
from seqlab.training.loss_scale import DynamicScale, fp16_plugin


def build_trainer(
    config: Config, callbacks: Sequence[Callback] = (), **runtime_kwargs: Any
) -> Trainer:
    """Each logger and callback gets those of the `runtime_kwargs` that its signature names."""
    flags = dict(config["trainer"])
    plugins = [*instantiate(flags.pop("plugins", []), "trainer.plugins"), AtomicCheckpointIO()]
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
        return [instantiate(x, f"{group}.{name}", **runtime_kwargs) for name, x in nodes.items()]

    callbacks = [*listed("callbacks"), *callbacks]
    bars = [x for x in callbacks if isinstance(x, ProgressBar)]
    callbacks = [x for x in callbacks if x not in bars[:-1]]  # an added one replaces the default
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
    return trainer

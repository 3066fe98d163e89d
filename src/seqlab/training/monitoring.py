"""The figure that picks best.ckpt, and whether lower or higher is better for it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from lightning import Trainer

from seqlab.contracts import Direction
from seqlab.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Monitor:
    name: str = "val/loss"
    mode: Direction | None = None  # as the user has set it


def direction_by_convention(name: str) -> Direction | None:
    return "min" if name.endswith(("loss", "perplexity")) else None


def unknown_direction(name: str) -> InputError:
    return InputError(
        f"No metric says whether a lower or a higher {name} is better: add monitor_mode=min or "
        "monitor_mode=max."
    )


def read_monitor(trainer: Trainer, name: str, mode: Direction | None) -> tuple[float, Direction]:
    """After a validation: the figure's value, and its direction."""
    if name not in trainer.callback_metrics:
        names = ", ".join(x for x in trainer.callback_metrics if not x.startswith("train"))
        raise InputError(f"monitor={name} is not logged: choose one of {names}.")
    ask: Callable[[str], Direction | None]
    ask = getattr(trainer.lightning_module, "direction_of", direction_by_convention)
    if (mode := mode or ask(name)) is None:
        raise unknown_direction(name)
    return float(trainer.callback_metrics[name]), mode

"""The figure that picks best.ckpt, and whether lower or higher is better for a figure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from seqlab.errors import InputError

if TYPE_CHECKING:  # a report asks for a direction, and does not wait for torch
    from lightning import Trainer

    from seqlab.contracts import Direction


@dataclass(frozen=True)
class Monitor:
    name: str = "val/loss"
    mode: Direction | None = None  # as the user has set it


def direction_of(
    name: str, metric: Any = None, declared: Mapping[str, Direction] | None = None
) -> Direction | None:
    """For a figure such as val/f1/sport. The first of these that knows gives the answer:

    1. the `metric` that reports it, by its `higher_is_better`
    2. `declared`, which is a task's `directions`, where f1 stands for f1/sport too
    3. its name: lower is better for one that ends in "loss" or "perplexity"
    """
    if (higher := getattr(metric, "higher_is_better", None)) is not None:
        return "max" if higher else "min"
    figure = name.partition("/")[2] or name
    if direction := (declared or {}).get(figure.partition("/")[0]):
        return direction
    return "min" if name.endswith(("loss", "perplexity")) else None


def known_direction(name: str, direction: Direction | None) -> Direction:
    if direction is None:
        raise InputError(
            f"No metric says whether a lower or a higher {name} is better: add monitor_mode=min or "
            "monitor_mode=max."
        )
    return direction


def read_monitor(trainer: Trainer, name: str, mode: Direction | None) -> tuple[float, Direction]:
    """After a validation: the figure's value, and its direction."""
    if name not in trainer.callback_metrics:
        names = ", ".join(x for x in trainer.callback_metrics if not x.startswith("train"))
        raise InputError(f"monitor={name} is not logged: choose one of {names}.")
    ask = getattr(trainer.lightning_module, "direction_of", direction_of)  # which adds its metrics
    return float(trainer.callback_metrics[name]), known_direction(name, mode or ask(name))

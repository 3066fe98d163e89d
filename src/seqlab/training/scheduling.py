"""Build whichever scheduler the config names, and step one that follows the validation score."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from lightning import Callback, LightningModule, Trainer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LinearLR, LRScheduler, ReduceLROnPlateau, SequentialLR

from seqlab.contracts import Direction
from seqlab.errors import InputError
from seqlab.settings.instantiate import parameters
from seqlab.training.monitoring import Monitor, read_monitor
from seqlab.training.time_limit import ENDLESS, TimeLimit

# What schedulers call the length of the run. The last three count only as the second argument.
LENGTH_NAMES = "total_steps", "num_training_steps"
SECOND_ARGUMENT_NAMES = "T_max", "T_0", "total_iters"


class PlateauStepper(Callback):
    """Steps a ReduceLROnPlateau after each validation that follows the warm-up."""

    def __init__(self) -> None:
        self.scheduler: ReduceLROnPlateau | None = None
        self.monitor, self.warmup_steps = Monitor(), 0
        self.history: list[tuple[float, Direction]] = []  # replayed at a resume

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        if self.scheduler is None or trainer.state.fn != "fit":
            return
        score = read_monitor(trainer, self.monitor.name, self.monitor.mode)
        # By the scheduler's own count, which leaves out skipped steps.
        warming = any(
            x.scheduler.last_epoch < self.warmup_steps for x in trainer.lr_scheduler_configs
        )
        if not (trainer.sanity_checking or warming):
            self.history.append(score)
            self._step(*score)

    def replay(self) -> None:
        for score in self.history:
            self._step(*score)

    def _step(self, score: float, mode: Direction) -> None:
        if (scheduler := self.scheduler) is None:
            return
        if scheduler.last_epoch == 0:  # only a validation shows the metric's direction
            scheduler.mode, scheduler.best = mode, math.inf if mode == "min" else -math.inf
        scheduler.step(score)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history} if self.history else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = list(state_dict["history"])


def build_scheduler(
    make: Callable[..., LRScheduler],
    optimizer: Optimizer,
    total_steps: float,
    plateau: PlateauStepper,
    monitor: Monitor,
    time_limit: TimeLimit | None = None,
) -> LRScheduler | None:
    """What to step after each optimizer step. A ReduceLROnPlateau goes to `plateau` instead.

    Any scheduler can have `warmup_steps`: if it takes none itself, a warm-up is put before it.
    """
    warmup_steps, settings = 0, getattr(make, "keywords", {})
    accepted = parameters(make)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in accepted.values())
    if "warmup_steps" in settings and "warmup_steps" not in accepted and not takes_any:
        make = copy.deepcopy(make)
        warmup_steps = make.keywords.pop("warmup_steps")  # type: ignore[attr-defined]

    # A length that the config gives in steps, such as decay_steps, stays one of steps.
    spans_the_run = _length_parameter(make) and not settings.get("decay_steps")
    time_limit = time_limit if spans_the_run else None
    if time_limit and not (0 <= total_steps < math.inf or _is_from_torch(make)):
        total_steps = ENDLESS

    scheduler = _call(make, optimizer, total_steps - warmup_steps)
    if isinstance(scheduler, ReduceLROnPlateau):
        plateau.scheduler, plateau.warmup_steps = scheduler, warmup_steps
        plateau.monitor = Monitor(monitor.name, settings.get("mode") or monitor.mode)
        return _warmup(optimizer, warmup_steps) if warmup_steps > 1 else None
    if warmup_steps > 1:
        parts = [_warmup(optimizer, warmup_steps), scheduler]
        scheduler = SequentialLR(optimizer, parts, [warmup_steps])
    if time_limit:
        warmup_steps = warmup_steps or settings.get("warmup_steps") or 0
        time_limit.follow(scheduler, total_steps, warmup_steps)
    return scheduler


def _warmup(optimizer: Optimizer, steps: int) -> LinearLR:
    return LinearLR(optimizer, start_factor=1 / steps, total_iters=steps - 1)


def _call(
    make: Callable[..., LRScheduler], optimizer: Optimizer, total_steps: float
) -> LRScheduler:
    settings = getattr(make, "keywords", {})
    if parts := settings.get("schedulers"):  # as SequentialLR and ChainedScheduler have
        return make(
            optimizer=optimizer, schedulers=[_call(x, optimizer, total_steps) for x in parts]
        )
    if (name := _length_parameter(make)) is None:
        return make(optimizer)
    if _is_from_torch(make) and not 0 <= total_steps < math.inf:
        raise InputError(f"This schedule needs an end: set trainer.max_steps, or schedule.{name}.")
    return make(optimizer, **{name: total_steps})


def _length_parameter(make: Callable[..., LRScheduler]) -> str | None:
    """The argument that takes the run's number of steps, unless the config has set it."""
    named = [
        p for p in parameters(make).values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    found = [p.name for p in named if p.name in LENGTH_NAMES]
    for second in named[1:2]:
        is_required = second.default is second.empty
        if second.name in SECOND_ARGUMENT_NAMES or (is_required and not _is_from_torch(make)):
            found.append(second.name)
    settings = getattr(make, "keywords", {})
    is_given = any(name in settings for name in (*found[:1], "steps_per_epoch"))
    return found[0] if found and not is_given else None


def _is_from_torch(make: Callable[..., Any]) -> bool:
    target = make.func if isinstance(make, partial) else make
    return getattr(target, "__module__", "").startswith("torch.")

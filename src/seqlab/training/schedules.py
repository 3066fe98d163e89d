"""Learning-rate schedules. They advance once for each optimizer step that is not skipped.

First come our own. The rest builds any scheduler that the config names, and has it follow the
validation score or a limit on time or tokens.
"""

import copy
import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Timer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import (
    LambdaLR,
    LinearLR,
    LRScheduler,
    ReduceLROnPlateau,
    SequentialLR,
)

from seqlab.contracts import Direction
from seqlab.errors import InputError
from seqlab.ranges import NonNegativeInt, PositiveFloat, PositiveInt, Share
from seqlab.settings.instantiate import parameters
from seqlab.training import lightning_internals as internals
from seqlab.training.cost import TokenCost
from seqlab.training.monitoring import Monitor, read_monitor

# What schedulers call the length of the run. The last three count only as the second argument.
LENGTH_NAMES = "total_steps", "num_training_steps"
SECOND_ARGUMENT_NAMES = "T_max", "T_0", "total_iters"

ENDLESS = 10**12  # the length of the schedule, in steps, of a run that only time or tokens limit


def constant(
    optimizer: Optimizer, total_steps: float, warmup_steps: NonNegativeInt = 0
) -> LambdaLR:
    """Rise to the optimizer's rate, and stay there."""
    return LambdaLR(optimizer, lambda step: _warmup(step, warmup_steps))


def linear(optimizer: Optimizer, total_steps: float, warmup_steps: NonNegativeInt = 0) -> LambdaLR:
    """Rise to the optimizer's rate, then fall in a straight line to zero at the end of the run."""
    return polynomial(optimizer, total_steps, warmup_steps)


def polynomial(
    optimizer: Optimizer,
    total_steps: float,
    warmup_steps: NonNegativeInt = 0,
    decay_steps: PositiveInt | None = None,
    end_lr: float = 0.0,
    power: PositiveFloat = 1.0,
    decay_from_start: bool = False,
) -> LambdaLR:
    """Rise to the optimizer's rate lr, then follow (lr - end_lr)(1 - progress)^power + end_lr."""
    if decay_steps is None:
        _require_end(total_steps)
    start = 0 if decay_from_start else warmup_steps
    length = decay_steps or total_steps - start
    return _decay(optimizer, lambda x: (1 - x) ** power, warmup_steps, start, length, end_lr)


def cosine(
    optimizer: Optimizer, total_steps: float, warmup_steps: NonNegativeInt = 0, end_lr: float = 0.0
) -> LambdaLR:
    """Rise to the optimizer's rate, then fall along half a cosine (Loshchilov and Hutter, 2017)."""
    _require_end(total_steps)
    return _decay(
        optimizer, _cosine, warmup_steps, warmup_steps, total_steps - warmup_steps, end_lr
    )


def wsd(
    optimizer: Optimizer,
    total_steps: float,
    warmup_steps: NonNegativeInt = 0,
    decay_fraction: Share = 0.2,
    shape: Literal["linear", "cosine"] = "linear",
    end_lr: float = 0.0,
) -> LambdaLR:
    """Warm-up, stable, decay (Hu et al., 2024): the rate falls only over the run's last part."""
    _require_end(total_steps)
    start = max(total_steps - max(round(decay_fraction * total_steps), 1), warmup_steps)
    curve = _cosine if shape == "cosine" else lambda x: 1 - x
    return _decay(optimizer, curve, warmup_steps, start, total_steps - start, end_lr)


def _decay(
    optimizer: Optimizer,
    curve: Callable[[float], float],
    warmup_steps: int,
    start: float,
    length: float,
    end_lr: float,
) -> LambdaLR:
    """`curve` falls from 1 to 0 as its argument, the progress of the decay, goes from 0 to 1.

    `end_lr` is where `optimizer.lr` ends. A group with another rate falls by the same factor.
    """
    lr = optimizer.defaults.get("lr", optimizer.param_groups[0]["lr"])
    if not 0 <= end_lr <= lr:
        raise InputError(f"end_lr lies between 0 and optimizer.lr={lr}, not at {end_lr}.")
    floor = end_lr / lr if end_lr else 0.0

    def factor(step: int) -> float:
        if step < warmup_steps:
            return _warmup(step, warmup_steps)
        progress = min(max(step - start, 0) / max(length, 1), 1.0)
        return (1 - floor) * curve(progress) + floor

    return LambdaLR(optimizer, factor)


def _cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def _warmup(step: int, warmup_steps: int) -> float:
    return (step + 1) / warmup_steps if step < warmup_steps else 1.0


def _require_end(total_steps: float) -> None:
    if not 0 <= total_steps < math.inf:
        raise InputError("A decay needs an end: set trainer.max_epochs, max_steps or max_time.")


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


class RunLimit(Callback):
    """Has the schedule reach its end when `trainer.max_time` or `max_tokens_seen` ends the run.

    After the warm-up, the schedule is as far on as the steps, the time or the tokens, whichever is
    furthest. For example, with 1,000 steps and an hour, step 100 gets the rate of step 500 if it is
    taken after half an hour. While the steps are further on, the time changes nothing.
    """

    def __init__(self, cost: TokenCost) -> None:
        self.cost = cost
        self.scheduler: LRScheduler | None = None  # if it has to follow a limit
        self.total_steps, self.warmup_steps = 0.0, 0
        # At the start of the decay, which follows the warm-up:
        self.seconds_at_start: float | None = None
        self.tokens_at_start: int | None = None
        self.tokens = 0  # at the last step that was not skipped

    def follow(self, scheduler: LRScheduler, total_steps: float, warmup_steps: int) -> None:
        if isinstance(scheduler, LambdaLR) or total_steps < ENDLESS:
            self.scheduler, self.total_steps = scheduler, total_steps
            self.warmup_steps = warmup_steps

    def after_step(self, trainer: Trainer, steps: int, step_once: Callable[[], Any]) -> None:
        self.tokens = self.cost.tokens
        self._advance(trainer, steps, step_once)

    def _advance(self, trainer: Trainer, steps: int, step_once: Callable[[], Any]) -> None:
        """Bring the schedule to where it is after `steps` optimizer steps, by the limits too."""
        assert self.scheduler is not None
        wanted, first = steps, max(self.warmup_steps, 1)  # the first step is a slow one
        if steps >= first:
            share = max(self._share_of_time(trainer), self._share_of_tokens())
            wanted = max(steps, first + math.floor(share * (self.total_steps - 1 - first)))
        if isinstance(self.scheduler, LambdaLR) and self.scheduler.last_epoch < wanted:
            self.scheduler.last_epoch = wanted - 1  # its rate depends on nothing but this number
        while self.scheduler.last_epoch < wanted:
            step_once()

    def _share_of_time(self, trainer: Trainer) -> float:
        if (timer := timer_of(trainer)) is None:
            return 0.0
        if self.seconds_at_start is None:
            self.seconds_at_start = timer.time_elapsed()
        spent, left = timer.time_elapsed() - self.seconds_at_start, timer.time_remaining() or 0
        return trainer.strategy.broadcast(spent / (spent + left) if left > 0 else 1.0)

    def _share_of_tokens(self) -> float:
        if self.cost.limit is None:
            return 0.0
        if self.tokens_at_start is None:
            self.tokens_at_start = self.tokens
        spent, left = self.tokens - self.tokens_at_start, self.cost.limit - self.tokens
        return spent / (spent + left) if left > 0 else 1.0

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        """A resume has replayed the steps alone."""
        if self.scheduler is not None:
            self.tokens = self.tokens or self.cost.tokens  # if the limit is new
            with warnings.catch_warnings(action="ignore"):  # that the optimizer has not stepped
                steps = trainer.global_step - task.guard.skipped
                self._advance(trainer, steps, self.scheduler.step)

    @property
    def state_key(self) -> str:
        return "TimeLimit"  # under which stored checkpoints have it

    def state_dict(self) -> dict[str, Any]:
        state = {"seconds": self.seconds_at_start, "tokens_at_start": self.tokens_at_start}
        return state | {"tokens": self.tokens} if self.scheduler is not None else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seconds_at_start, self.tokens = state_dict["seconds"], state_dict.get("tokens", 0)
        self.tokens_at_start = state_dict.get("tokens_at_start")


def timer_of(trainer: Trainer) -> Timer | None:
    """The one that `max_time` has added, or the user's own with a duration."""
    timers = (x for x in internals.callbacks_of(trainer) if isinstance(x, Timer))
    return next((timer for timer in timers if timer.time_remaining() is not None), None)


def build_scheduler(
    make: Callable[..., LRScheduler],
    optimizer: Optimizer,
    total_steps: float,
    plateau: PlateauStepper,
    monitor: Monitor,
    limit: RunLimit | None = None,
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
    limit = limit if spans_the_run else None
    if limit and not (0 <= total_steps < math.inf or _is_from_torch(make)):
        total_steps = ENDLESS

    scheduler = _call(make, optimizer, total_steps - warmup_steps)
    if isinstance(scheduler, ReduceLROnPlateau):
        plateau.scheduler, plateau.warmup_steps = scheduler, warmup_steps
        plateau.monitor = Monitor(monitor.name, settings.get("mode") or monitor.mode)
        return _linear_warmup(optimizer, warmup_steps) if warmup_steps > 1 else None
    if warmup_steps > 1:
        parts = [_linear_warmup(optimizer, warmup_steps), scheduler]
        scheduler = SequentialLR(optimizer, parts, [warmup_steps])
    if limit:
        warmup_steps = warmup_steps or settings.get("warmup_steps") or 0
        limit.follow(scheduler, total_steps, warmup_steps)
    return scheduler


def _linear_warmup(optimizer: Optimizer, steps: int) -> LinearLR:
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

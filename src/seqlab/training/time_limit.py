"""Have the learning rate's schedule reach its end when `trainer.max_time` ends the run."""

import math
import warnings
from collections.abc import Callable
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Timer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from seqlab.training import lightning_internals as internals

ENDLESS = 10**12  # the length of the schedule, in steps, of a run that only the time limits


class TimeLimit(Callback):
    """After the warm-up, the schedule is as far on as the steps or the time, whichever is further.

    For example, with 1,000 steps and an hour, step 100 gets the rate of step 500 if it is taken
    after half an hour. While the steps are further on, the time changes nothing.
    """

    def __init__(self) -> None:
        self.scheduler: LRScheduler | None = None  # if it has to follow the time
        self.total_steps, self.warmup_steps = 0.0, 0
        self.seconds_at_start: float | None = None  # of the decay, which follows the warm-up

    def follow(self, scheduler: LRScheduler, total_steps: float, warmup_steps: int) -> None:
        if isinstance(scheduler, LambdaLR) or total_steps < ENDLESS:
            self.scheduler, self.total_steps = scheduler, total_steps
            self.warmup_steps = warmup_steps

    def advance(self, trainer: Trainer, steps: int, step_once: Callable[[], Any]) -> None:
        """Bring the schedule to where it is after `steps` optimizer steps, and at this time."""
        assert self.scheduler is not None
        wanted = max(steps, trainer.strategy.broadcast(self._place_by_time(trainer, steps)))
        if isinstance(self.scheduler, LambdaLR) and self.scheduler.last_epoch < wanted:
            self.scheduler.last_epoch = wanted - 1  # its rate depends on nothing but this number
        while self.scheduler.last_epoch < wanted:
            step_once()

    def _place_by_time(self, trainer: Trainer, steps: int) -> int:
        timer, first = timer_of(trainer), max(self.warmup_steps, 1)  # the first step is a slow one
        if timer is None or steps < first:
            return 0
        if self.seconds_at_start is None:
            self.seconds_at_start = timer.time_elapsed()
        spent, left = timer.time_elapsed() - self.seconds_at_start, timer.time_remaining() or 0
        share = spent / (spent + left) if left > 0 else 1.0
        return first + math.floor(share * (self.total_steps - 1 - first))

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        """A resume has replayed the steps alone."""
        if self.scheduler is not None:
            with warnings.catch_warnings(action="ignore"):  # that the optimizer has not stepped
                steps = trainer.global_step - task.guard.skipped
                self.advance(trainer, steps, self.scheduler.step)

    def state_dict(self) -> dict[str, Any]:
        return {} if self.seconds_at_start is None else {"seconds": self.seconds_at_start}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seconds_at_start = state_dict["seconds"]


def timer_of(trainer: Trainer) -> Timer | None:
    """The one that `max_time` has added, or the user's own with a duration."""
    timers = (x for x in internals.callbacks_of(trainer) if isinstance(x, Timer))
    return next((timer for timer in timers if timer.time_remaining() is not None), None)

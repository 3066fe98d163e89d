"""Notice a task whose own `configure_optimizers` ignores the config's optimizer and schedule."""

import logging
from collections.abc import Sequence
from typing import Any

from lightning import Callback, Trainer

from seqlab.errors import InputError
from seqlab.settings.compare import within

log = logging.getLogger(__name__)


class RefuseUnusedSettings(Callback):
    def __init__(self, typed: Sequence[str]) -> None:
        self.typed = [key for key in typed if within(key, "optimizer", "schedule")]

    def on_fit_start(self, trainer: Trainer, task: Any) -> None:
        if task.uses_config_optimizer:
            return
        fact = f"{type(task).__name__} builds its optimizer in its own configure_optimizers"
        if self.typed:
            raise InputError(
                f"{fact}, so {self.typed[0]} would have no effect: remove it, or have that method "
                "call super()."
            )
        log.warning("%s, so the config's optimizer and schedule have no effect.", fact)

"""Try a run's settings in a temporary folder, before an earlier run has to make way for it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from tempfile import TemporaryDirectory
from typing import Any

from lightning import Callback, LightningModule, Trainer

from seqlab.runs.trainer import build_trainer
from seqlab.settings.compare import FOLDER, WRITERS, Config, map_texts, portable


class _Passed(Exception):
    """Nothing was refused."""


class StopBeforeTheFirstStep(Callback):
    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        raise _Passed

    on_fit_end: Any = on_train_start  # for a run that has no step to take


def end_rehearsal_of_ranks(trainer: Trainer) -> None:
    """Other ranks are not started for a rehearsal, so one with several ends before `fit`."""
    if trainer.strategy.launcher and any(
        isinstance(callback, StopBeforeTheFirstStep)
        for callback in trainer.callbacks  # type: ignore[attr-defined]
    ):
        raise _Passed


@contextmanager
def rehearsing(config: Config) -> Iterator[Config]:
    """Yields a config under which training logs nothing, and ends before its first step."""
    with TemporaryDirectory() as folder:
        trial: Config = deepcopy(portable(config)) | {"output_dir": folder, "test_before": False}
        for key in filter(trial.__contains__, WRITERS):
            trial[key] = map_texts(trial[key], lambda text: text.replace(FOLDER, folder))
        build_trainer(trial)  # which checks the loggers' settings, and starts none of them
        if trial.get("logger"):
            csv = {"_target_": "lightning.pytorch.loggers.CSVLogger", "save_dir": folder}
            trial["logger"] = {"csv": csv}
        stop = {"_target_": f"{__name__}.StopBeforeTheFirstStep"}
        trial["callbacks"] = {"rehearsal": stop} | (trial.get("callbacks") or {})
        trial["trainer"] |= {"enable_progress_bar": False, "enable_model_summary": False}
        earlier = logging.root.manager.disable
        logging.disable(logging.WARNING)
        try:
            with suppress(_Passed):
                yield trial
        finally:
            logging.disable(earlier)

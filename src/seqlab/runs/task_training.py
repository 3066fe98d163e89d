"""Train a `Task`: build its model from the data, fit it, and score each split."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from lightning import Trainer

from seqlab.contracts import Shardable, implements
from seqlab.data.checks import check_data
from seqlab.data.module import TextDataModule
from seqlab.errors import InputError
from seqlab.runs import build, resuming
from seqlab.runs.job import Job
from seqlab.runs.results import attach_task, record_cuts, score
from seqlab.runs.resuming import Start
from seqlab.runs.sources import starting_point, with_base
from seqlab.settings.compare import Config
from seqlab.settings.instantiate import instantiate, locate, parameters
from seqlab.tasks.base import Task
from seqlab.training import lightning_internals as internals
from seqlab.training.groups import freeze
from seqlab.training.monitoring import Monitor
from seqlab.training.unused import RefuseUnusedSettings
from seqlab.weights.checkpoint import Blueprint, Checkpoint
from seqlab.weights.frozen import refuse_random_frozen

log = logging.getLogger(__name__)


class TaskTraining:
    """A task and its data, built for training. `PlainTraining` has the same methods."""

    def __init__(
        self, trainer: Trainer, config: Config, job: Job, start: Start | None, data: TextDataModule
    ) -> None:
        self.trainer, self.data = trainer, data
        self.module, self.blueprint, self.fresh = _build(trainer, config, job, start, data)
        self.tests = data.test_splits if config["test"] else []
        if config["test"] and not self.tests:
            log.warning("The data has no test split, so only validation is scored.")
        # Encode all splits now: a bad row stops the run early, and other ranks find a warm cache.
        splits = ["validation", *self.tests, "train"]
        encoded = {split: data.tokenised(split, keep_text=split != "train") for split in splits}
        self.batches = data.train_dataloader()
        check_data(data, ["train", "validation", *self.tests])
        record_cuts(config, job, self.module, {"train": encoded["train"]} | encoded)

    def prepare(self) -> dict[str, float]:
        """Before a new run's first step. Returns the scores that `test_before` asks for."""
        task, config = self.module, self.blueprint.config
        if not config["init_from"]:
            task.init_from_data(self.batches)
        fresh = self.fresh if config["init_from"] else task.model.state_dict()
        task.start_from_data(self.batches, fresh)
        return self._score_tests("before") if config["test_before"] else {}

    def score(self, path: str | None) -> dict[str, float]:
        validation = score(self.trainer, self.module, self.data, "val", path, as_test=False)
        return validation | self._score_tests("test", path)

    def _score_tests(self, prefix: str, path: str | None = None) -> dict[str, float]:
        """The split test is reported under `prefix`, and test_news under PREFIX_news."""
        metrics: dict[str, float] = {}
        for split in self.tests:
            self.data.test_split, name = split, prefix + split.removeprefix("test")
            metrics |= score(self.trainer, self.module, self.data, name, path)
        return metrics


def _build(
    trainer: Trainer, config: Config, job: Job, start: Start | None, data: TextDataModule
) -> tuple[Task, Blueprint, tuple[str, ...]]:
    """With the names of the weights that init_from= did not have."""
    if start:
        source = with_base(start.source, config, job)
        blueprint = resuming.resumed_blueprint(source, config)
    elif config["init_from"]:
        source = starting_point(config, job, *data.split("train").learn())
        blueprint = build.with_task_inputs(source.blueprint, data)
    else:
        source = Checkpoint(build.make_blueprint(config, data), {}, base_weights={})
        blueprint = source.blueprint
    blueprint = build.with_training_rows(blueprint, data)
    blueprint = replace(blueprint, run={"data_format": data.format_version})
    weights, fresh = source.weights or None, source.fresh
    options: Config = {name: _factory(config[name], name) for name in ("optimizer", "schedule")}
    options |= {"compile": config["compile"], "base_weights": source.base_weights}
    task = build.build_task(blueprint, data, weights, **options)
    task.monitored = Monitor(config["monitor"], config["monitor_mode"])
    attach_task(trainer, config, task)
    internals.add_callbacks(trainer, [RefuseUnusedSettings(job.typed)])

    if weights is None and config.get("adapter"):
        log.warning("There is no init_from=, so the adapter is trained on a random model.")
    elif weights is None:  # checked before freeze=, which here asks for random frozen weights
        refuse_random_frozen(task.model, blueprint.architecture, task.model.state_dict())
    freeze(task, config.get("freeze"))
    refuse_random_frozen(task.model, blueprint.architecture, fresh)
    if hasattr(trainer.strategy, "shard") and not implements(task.model, Shardable):
        raise InputError(f"{type(task.model).__name__} has no shard_units(): use trainer=ddp.")
    return task, blueprint, fresh


def _factory(node: Config | None, where: str) -> Callable[..., Any] | None:
    """What builds the optimizer or the schedule later. Its config may leave out `_partial_`."""
    if node and {"params", "optimizer"} & parameters(locate(node, where)).keys():
        node = node | {"_partial_": True}
    factory: Callable[..., Any] | None = instantiate(node, where)
    return factory

"""The builder of a `Task`: read the data, size the model to it, and score each named split."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from torch import nn

from seqlab.contracts import Direction, Shardable, implements
from seqlab.data.checks import check_data
from seqlab.data.module import TextDataModule
from seqlab.errors import InputError, no_effect
from seqlab.interop.storage import fetch
from seqlab.outputs.files import read_json
from seqlab.runs.builder import Builder, evaluation_config
from seqlab.runs.inputs import input_digests
from seqlab.runs.job import Scoring
from seqlab.runs.resuming import ResumeRules, Start
from seqlab.runs.scoring_record import Digests
from seqlab.runs.status import COST
from seqlab.settings import rules
from seqlab.settings.compare import Config, Settings, left_open, within
from seqlab.settings.instantiate import instantiate, locate, parameters
from seqlab.settings.paths import with_absolute_paths
from seqlab.task_runs import assemble, scored_data, sources
from seqlab.task_runs.init_from import refuse_random_frozen, with_forced_tokens
from seqlab.task_runs.scoring_code import task_scoring_digests
from seqlab.task_runs.stored_rows import data_of_checkpoint, data_with_stored_rows
from seqlab.task_runs.writers import DetailsWriter, PredictionWriter
from seqlab.tasks.base import Task
from seqlab.training import lightning_internals as internals
from seqlab.training.metrics import default_name, metric_entries
from seqlab.training.module import engine_callbacks
from seqlab.training.monitoring import Monitor, direction_of
from seqlab.training.parameter_groups import freeze
from seqlab.weights.checkpoint import Blueprint, Checkpoint

log = logging.getLogger(__name__)


class TaskBuilder(Builder):
    """runs/builder.py says what each method is for."""

    module: Task
    data: TextDataModule
    known_by_rows = ("data",)  # the same rows may come from another place or format next time

    # Before the run has a folder

    def settle(self, config: Config) -> Config:
        data = assemble.complete_data(with_absolute_paths(config["data"]))
        return assemble.with_lowercase(self._with_token_budget(config) | {"data": data})

    def _with_token_budget(self, config: Config) -> Config:
        """A recipe's own number of epochs must not end the run before its budget is spent."""
        is_new = not config["ckpt_path"] or "max_tokens_seen" in self.job.typed
        if not (config.get("max_tokens_seen") and is_new):
            return config
        lifted = [x for x in ("max_epochs", "max_steps") if f"trainer.{x}" not in self.job.typed]
        return config | {"trainer": config["trainer"] | dict.fromkeys(lifted, -1)}

    def read_data(self, config: Config, resumed: Blueprint | None = None) -> Config:
        """This reads, checks and splits the rows."""
        if resumed:
            self._use_data(data_of_checkpoint(config, resumed))
        else:
            config, data = data_with_stored_rows(config, self.job)
            self._use_data(data)
        return config

    def _use_data(self, data: TextDataModule) -> None:
        self.data = data
        self.rows, self.drawn_from = data.fingerprints(), data.digests_before_splitting()

    def left_to_checkpoint(self, config: Config, stored: Config) -> Config:
        """The first command, given again, does not name what init_from= brought along."""
        source = config["init_from"]
        if source and source == stored["init_from"] and config["max_source_length"] is None:
            config = left_open(config, "max_source_length")  # which its first launch has chosen
        if source and config["tokenizer"] and source == stored["init_from"]:
            return left_open(with_forced_tokens(config, stored), "model", "tokenizer")
        return config

    def resume_rules(self, config: Config, stored: Config) -> ResumeRules:
        task = assemble.task_class(config)
        fixed = [f"task.{name}" for name in (*task.fixed_settings, *task.shared_settings)]
        groups = [name for name, rule in (stored["optimizer"].get("groups") or {}).items() if rule]
        rates = [f"optimizer.groups.{x}.{key}" for x in groups for key in ("lr", "weight_decay")]
        loss = [f"task.{name}" for name in task.loss_settings]
        free = [*rules.FREE_FOR_A_TASK, *rates]
        return ResumeRules([*rules.FIXED, *fixed], free, stepping=loss, scoring=["task"])

    def input_digests(self, settings: Settings) -> dict[str, str]:
        """The data's files are known by their rows, and a hub model by its commit."""
        data_files = [f"data.{key}" for key in (*rules.DATA_PATHS, *rules.NAMED_PATHS)]
        others = {key: value for key, value in settings.items() if not within(key, *data_files)}
        return input_digests(others) | _commits_on_the_hub(settings)

    def unused_modules(self, config: Config) -> list[str]:
        """Reading a hub model imports every model, so an edit to any of them would count."""
        reads_a_model = config.get("init_from") or config.get("pretrained")
        return [] if reads_a_model else ["seqlab.interop.folder"]

    # Training

    def build(self, trainer: Trainer, config: Config, start: Start | None) -> Blueprint:
        source, model = self._starting_point(config, start)
        blueprint = assemble.with_training_rows(source.blueprint, self.data)
        blueprint = replace(blueprint, run={"data_format": self.data.format_version})
        self.module = assemble.build_task(
            blueprint,
            self.data,
            source.weights or None,
            model=model,
            optimizer=_factory(config["optimizer"], "optimizer"),
            schedule=_factory(config["schedule"], "schedule"),
            compile=config["compile"],
            base_weights=source.base_weights,
        )
        self.module.monitored = Monitor(config["monitor"], config["monitor_mode"])
        self.module.training_cost.path = Path(config["output_dir"], COST)
        self.module.training_cost.limit = config.get("max_tokens_seen")
        self._fresh_weights = source.fresh
        self._tests = self.data.test_splits if config["test"] else []
        self._attach_callbacks(trainer, config, self._tests)
        internals.add_callbacks(trainer, [RefuseUnusedSettings(self.job.typed)])
        self._freeze(config, blueprint, is_random=not source.weights)
        if hasattr(trainer.strategy, "shard") and not implements(self.module.model, Shardable):
            name = type(self.module.model).__name__
            raise InputError(f"{name} has no shard_units(): use trainer=ddp.")
        if config["test"] and not self._tests:
            log.warning("The data has no test split, so only validation is scored.")
        self._encode_splits(config)
        return blueprint

    def _starting_point(
        self, config: Config, start: Start | None
    ) -> tuple[Checkpoint, nn.Module | None]:
        """The blueprint and any weights. Also the model, if it had to be built to find those."""
        if start:
            resumed = replace(start.source, blueprint=_resumed(start.source.blueprint, config))
            return sources.with_base(resumed, config, self.job)
        if config["init_from"]:
            source = sources.starting_point(config, self.job, *self.data.split("train").learn())
            blueprint = assemble.with_task_inputs(source.blueprint, self.data)
            return replace(source, blueprint=blueprint), None
        return Checkpoint(assemble.make_blueprint(config, self.data), {}, base_weights={}), None

    def _attach_callbacks(self, trainer: Trainer, config: Config, tests: Sequence[str]) -> None:
        """They are attached here, so a task that overrides `configure_callbacks` keeps them."""
        # The test's pictures would replace those of the validation.
        is_tested = "test" in tests and self.data.split("test").is_scored
        draws_validation = not (is_tested and trainer.limit_test_batches)
        folder = config["output_dir"]
        writers = [PredictionWriter(folder, draws_validation), DetailsWriter(folder)]
        internals.add_callbacks(trainer, [*writers, *engine_callbacks(self.module)])

    def _freeze(self, config: Config, blueprint: Blueprint, is_random: bool) -> None:
        model = self.module.model
        if is_random and config.get("adapter"):
            log.warning("There is no init_from=, so the adapter is trained on a random model.")
        elif is_random:  # checked before freeze=, which here asks for random frozen weights
            refuse_random_frozen(model, blueprint.architecture, model.state_dict())
        freeze(self.module, config.get("freeze"))
        refuse_random_frozen(model, blueprint.architecture, self._fresh_weights)

    def _encode_splits(self, config: Config) -> None:
        """All of them now: a bad row stops the run early, and other ranks find a warm cache."""
        scored = {split: self.data.tokenised(split) for split in ("validation", *self._tests)}
        train = self.data.tokenised("train", keep_text=False)
        self._batches = self.data.train_dataloader()
        check_data(self.data, ["train", *scored])
        self._record_cuts(config, {"train": train} | scored)

    def _record_cuts(self, config: Config, encoded: Mapping[str, Any]) -> None:
        if self.job.is_first_rank:
            for split, rows in encoded.items():
                self.module.count_cuts(rows).record(Path(config["output_dir"]), split)

    def scoring_code(self, blueprint: Blueprint, scoring: Scoring) -> Digests:
        return partial(task_scoring_digests, blueprint=blueprint, scoring=scoring)

    def before_first_step(self, trainer: Trainer, config: Config) -> dict[str, float]:
        task = self.module
        if config["init_from"]:
            task.start_from_data(self._batches, self._fresh_weights)
        else:
            task.init_from_data(self._batches)
            task.start_from_data(self._batches, task.model.state_dict())
        return self._score_tests(trainer, "before") if config["test_before"] else {}

    def score(self, trainer: Trainer, config: Config, path: str | None) -> dict[str, float]:
        budget, cost = config.get("max_tokens_seen"), read_json(Path(config["output_dir"], COST))
        if budget and (seen := cost.get("tokens", budget)) < budget:
            log.warning("The run has ended after %d of its max_tokens_seen=%d.", seen, budget)
        self.module.test_prefix, self.module.only_predicts = "val", False
        validation = self._figures(trainer, trainer.validate, "val", path)
        return validation | self._score_tests(trainer, "test", path)

    def _score_tests(
        self, trainer: Trainer, prefix: str, path: str | None = None
    ) -> dict[str, float]:
        """The split test is reported under `prefix`, and test_news under PREFIX_news."""
        metrics: dict[str, float] = {}
        for split in self._tests:
            metrics |= self._test(trainer, split, prefix + split.removeprefix("test"), path)
        return metrics

    def _test(
        self, trainer: Trainer, split: str, prefix: str, path: str | None = None
    ) -> dict[str, float]:
        self.data.test_split, self.module.test_prefix = split, prefix
        self.module.only_predicts = not self.data.split(split).is_scored
        return self._figures(trainer, trainer.test, prefix, path)

    def _figures(
        self, trainer: Trainer, stage: Callable[..., Any], prefix: str, path: str | None
    ) -> dict[str, float]:
        stage(self.module, datamodule=self.data, ckpt_path=path, weights_only=True, verbose=False)
        logged = trainer.callback_metrics
        return {name: float(logged[name]) for name in logged if name.startswith(f"{prefix}/")}

    # For seqlab-eval

    def settle_evaluation(self, given: Config) -> tuple[Config, Blueprint]:
        self.checkpoint = self.checkpoint or sources.pretrained_model(given, self.job)
        self._given, trained, typed = given, self.checkpoint.blueprint, self.job.typed
        has_own_data = "_target_" in given["data"]  # in place of the checkpoint's
        inherited: list[str] = []
        if has_own_data:
            inherited = scored_data.inherited(
                trained.config.get("data") or {}, given["data"], typed
            )
        config = evaluation_config(trained, given | {"data": left_open(given["data"], *inherited)})
        if scored_data.names_other_training_rows(config["data"], typed):
            trained = assemble.without_training_rows(trained)
        config, data, self._tests = scored_data.read(config, trained, inherited, has_own_data)
        self._use_data(data)
        self.trained = trained
        return config, trained

    def evaluate(self, trainer: Trainer, config: Config) -> dict[str, float]:
        self._build_trained_task(config)
        self._attach_callbacks(trainer, config, self._tests)
        # Before other ranks start, so that they find a warm cache.
        encoded = {split: self.data.tokenised(split) for split in self._tests}
        if self.job.is_first_rank:
            check_data(self.data, self._tests)
        self._record_cuts(config, encoded)
        metrics: dict[str, float] = {}
        for split in self._tests:
            metrics |= self._test(trainer, split, "val" if split == "validation" else split)
        return metrics

    def _build_trained_task(self, config: Config) -> None:
        assert self.checkpoint is not None
        blueprint = replace(self.trained.under(config), run={})
        blueprint = assemble.with_training_rows(blueprint, self.data)
        built_as = replace(self.checkpoint.blueprint, architecture=blueprint.architecture)
        source, model = sources.with_base(
            replace(self.checkpoint, blueprint=built_as), self._given, self.job
        )
        self.checkpoint = None  # the model gets its own copy of the weights
        self.module = assemble.build_task(
            blueprint,
            self.data,
            source.weights,
            source.task_weights,
            model=model,
            base_weights=source.base_weights,
        )

    # For Optuna and a study, before any job runs

    @classmethod
    def direction(cls, config: Config, monitor: str) -> Direction | None:
        task = assemble.task_class(config)
        metric = _metric_named(monitor.partition("/")[2], task, config["task"])
        return direction_of(monitor, metric, task.directions)

    def check_data_settings(self, config: Config) -> None:
        assemble.build_data(config)

    def input_hashes(self) -> list[tuple[Any, Any, Any]]:
        tests = [self.data.split(name) for name in self.data.test_splits]
        train = self.data.split("train").scan.input_hashes
        validation = self.data.split("validation").scan.input_hashes
        return [(train, validation, test.scan.input_hashes) for test in tests if test.is_scored]


class RefuseUnusedSettings(Callback):
    """Notices a task whose own `configure_optimizers` ignores the config's optimizer."""

    def __init__(self, typed: Sequence[str]) -> None:
        self.typed = [key for key in typed if within(key, "optimizer", "schedule")]

    def on_fit_start(self, trainer: Trainer, task: Any) -> None:
        if task.uses_config_optimizer:
            return
        cause = f"{type(task).__name__} builds its optimizer in its own configure_optimizers"
        if self.typed:
            raise no_effect(cause, self.typed[0], "remove it, or have that method call super()")
        log.warning("%s, so the config's optimizer and schedule have no effect.", cause)


def _resumed(blueprint: Blueprint, config: Config) -> Blueprint:
    """Under the resumed run's config, which may change how the model trains, as its dropout."""
    model = config["model"]
    changeable = {key: model[key] for key in model if key in rules.TRAINING_SETTINGS}
    blueprint = blueprint.under(config)
    return replace(blueprint, architecture=blueprint.architecture | changeable)


def _factory(node: Config | None, where: str) -> Callable[..., Any] | None:
    """What builds the optimizer or the schedule later. Its config may leave out `_partial_`."""
    if node and {"params", "optimizer"} & parameters(locate(node, where)).keys():
        node = node | {"_partial_": True}
    factory: Callable[..., Any] | None = instantiate(node, where)
    return factory


def _commits_on_the_hub(settings: Settings) -> dict[str, str]:
    commits = {}
    for key in rules.MAY_BE_ON_THE_HUB:
        name = settings.get(key)
        if not isinstance(name, str) or name.endswith(".ckpt") or Path(name).expanduser().exists():
            continue
        revision = settings.get(re.sub(r"\w+$", "revision", key))  # the setting beside it
        with suppress(InputError):  # which comes again, with its context, when it is loaded
            commits[key] = fetch(name, "config.json", revision=revision).name
    return commits


def _metric_named(figure: str, task: type[Task], settings: Config) -> Any:
    """The entry of task.metrics that reports `figure`: the metric, or else its class."""
    metric = None
    for name, entry in metric_entries(settings.get("metrics")):
        if not isinstance(entry, dict):  # a built-in name
            if (name or entry) == figure:
                metric = task.named_metrics.get(entry)
        elif (name or default_name(locate(entry, "task.metrics"))) == figure:
            metric = locate(entry, "task.metrics")
            with suppress(InputError):  # it may need a size from the data
                metric = instantiate(entry, "task.metrics")
    return metric

"""The one seam of a run: what depends on the kind of module that is trained.

`Builder` runs any LightningModule and LightningDataModule as they are. `TaskBuilder`, in
task_runs/builder.py, extends it for a `Task`, whose data sizes its model, and which is scored on
named splits. `choose_builder`, in cli/main.py, picks one, and nothing in runs/ asks which it has.
"""

import inspect
import posixpath
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import yaml
from lightning import LightningModule, Trainer, seed_everything
from lightning.pytorch.utilities.model_helpers import is_overridden

from seqlab.contracts import Direction
from seqlab.errors import InputError, no_effect
from seqlab.runs.inputs import input_digests
from seqlab.runs.job import Job, Scoring
from seqlab.runs.resuming import ResumeRules, Start
from seqlab.runs.scoring_code import scoring_digests
from seqlab.runs.scoring_record import Digests
from seqlab.runs.status import COST, SCORED_ROWS
from seqlab.settings import rules
from seqlab.settings.code import Code, code_of_job, named_code
from seqlab.settings.compare import Config, Settings, flatten, merge, within
from seqlab.settings.instantiate import check_types, instantiate, locate, parameters
from seqlab.settings.redaction import warn_of_hidden
from seqlab.training import lightning_internals as internals
from seqlab.training.averaging import AveragingSupport
from seqlab.training.cost import Cost
from seqlab.training.guard import FiniteWeights
from seqlab.training.means import EpochMeans, PlainFigures
from seqlab.training.monitoring import direction_of
from seqlab.training.plain_scoring import ScoreAsOneProcess, ScoredRows
from seqlab.training.randomness import repeat_draws_in_setup, seed_for_setup
from seqlab.training.resume import ReplayingProgress
from seqlab.training.signals import StopOnSignal
from seqlab.weights.checkpoint import Blueprint, Checkpoint


class Builder:
    """One for each job. Its methods are in the order in which a run calls them."""

    module: LightningModule  # these two are there after `build`
    data: Any
    known_by_rows: ClassVar[Sequence[str]] = ()  # sections whose files `rows` stands for

    def __init__(self, job: Job, checkpoint: Checkpoint | None = None) -> None:
        """`checkpoint` is the one that ckpt_path= names, if the command has read it already."""
        self.job, self.checkpoint = job, checkpoint
        # By split, once the data is read. A plain module's rows are not known before it runs.
        self.rows: dict[str, Any] = {}
        self.drawn_from: dict[str, str] = {}  # the digest of the rows that it was drawn from
        self._code: dict[tuple[str, ...], Code] = {}

    # Before the run has a folder

    def settle(self, config: Config) -> Config:
        """Check the config of seqlab-train, and fill in what follows from it alone."""
        config = _without_task_settings(config, self.job)
        data = config.get("data") or {}
        arguments = parameters(locate(data, "data")) if "_target_" in data else {}
        # debug= sets data.num_workers=0, also for a DataModule that has no such argument.
        if data.get("num_workers") == 0 and "num_workers" not in arguments:
            data = {key: value for key, value in data.items() if key != "num_workers"}
            config = config | {"data": data}
        if not (config["ckpt_path"] or "trainer.use_distributed_sampler" in self.job.typed):
            config = config | {"trainer": config["trainer"] | {"use_distributed_sampler": True}}
        return config

    def read_data(self, config: Config, resumed: Blueprint | None = None) -> Config:
        """Set `rows`. Returns the config that gives these rows."""
        return config

    def left_to_checkpoint(self, config: Config, stored: Config) -> Config:
        """At a resume: `config`, with the settings unset that the checkpoint has to supply."""
        return config

    def resume_rules(self, config: Config, stored: Config) -> ResumeRules:
        """The module's own optimizers get their stored settings back, so those cannot change."""
        return ResumeRules([*rules.FIXED, "data"], rules.FREE_FOR_A_PLAIN_MODULE, [])

    def input_digests(self, settings: Settings) -> dict[str, str]:
        """By setting, a digest of the file or the model that it names."""
        return input_digests(settings)

    def code(self, command: str, config: Config) -> Code:
        """The module `command`, this builder's, those that the config names, and their imports."""
        modules = command, type(self).__module__, *named_code(config)
        if modules not in self._code:
            self._code[modules] = code_of_job(modules, self.unused_modules(config))
        return self._code[modules]

    def unused_modules(self, config: Config) -> list[str]:
        """Those that the builder imports, and that this run does not call."""
        return []

    # Training

    def build(self, trainer: Trainer, config: Config, start: Start | None) -> Blueprint:
        """Set `module` and `data`, and attach the callbacks that they need to `trainer`."""
        setup_seed = start.run["setup_seed"] if start else seed_for_setup(config["seed"])
        self._build_module_and_data(config, setup_seed)
        if not self._has_loader("train_dataloader"):
            name = type(self.module).__name__
            raise InputError(f"{name} has no train_dataloader: add a data= with one.")
        means, cost = EpochMeans(), Cost()
        cost.path = Path(config["output_dir"], COST)
        figures = [means, PlainFigures(means), cost]
        callbacks = [ReplayingProgress(), *figures, FiniteWeights(), AveragingSupport()]
        internals.add_callbacks(trainer, callbacks)
        self._prepare_scoring(trainer, config)
        run = {"setup_seed": setup_seed}
        return Blueprint(config, config["model"], tokenizer="", labels=[], run=run)

    def scoring_code(self, blueprint: Blueprint, scoring: Scoring) -> Digests:
        """For seqlab-try: what finds the module's scoring code, once `setup` has run."""
        return partial(scoring_digests, model=["forward"], direction=scoring.direction)

    def before_first_step(self, trainer: Trainer, config: Config) -> dict[str, float]:
        """Not called at a resume. Returns any scores of the starting weights."""
        return {}

    def score(self, trainer: Trainer, config: Config, path: str | None) -> dict[str, float]:
        """The figures of the checkpoint at `path` or, without one, of the weights in memory."""
        validation: dict[str, float] = {}
        test: dict[str, float] = {}
        if self._has_split("validation"):
            validation = self._score_split(trainer, "validation", path)
        if config["test"] and self._has_split("test"):
            test = self._score_split(trainer, "test", path)
        self._scored_rows.clean_up(trainer)
        shared = validation.keys() & test.keys()  # such as "loss", or one would replace the other
        return {
            f"{prefix}/{name}" if name in shared else name: value
            for prefix, figures in (("val", validation), ("test", test))
            for name, value in figures.items()
        }

    # For seqlab-eval

    def settle_evaluation(self, given: Config) -> tuple[Config, Blueprint]:
        """Set `rows`. Returns the evaluation's config, and the blueprint of the trained model."""
        assert self.checkpoint is not None
        self.trained = self.checkpoint.blueprint
        config = _without_task_settings(evaluation_config(self.trained, given), self.job)
        return config, self.trained

    def evaluate(self, trainer: Trainer, config: Config) -> dict[str, float]:
        """The data is built under the training run's seed, so that it has that run's splits."""
        seed_everything(self.trained.config["seed"], verbose=False)
        self._build_module_and_data(config, self.trained.run["setup_seed"])
        seed_everything(config["seed"], verbose=False)
        if not self._has_split(split := config["split"]):
            name = type(self.module).__name__
            raise InputError(f"{name} has no step or no loader for split={split}.")
        self._prepare_scoring(trainer, config)
        metrics = self._score_split(trainer, split, config["ckpt_path"])
        self._scored_rows.clean_up(trainer)
        return metrics

    # For Optuna and a study, before any job runs

    @classmethod
    def direction(cls, config: Config, monitor: str) -> Direction | None:
        return direction_of(monitor)

    def check_data_settings(self, config: Config) -> None:
        """Refuse what can be refused without reading a row."""

    def input_hashes(self) -> list[tuple[Any, Any, Any]]:
        """After `read_data`, for each test split: the rows' hashes in train, validation and it."""
        return []

    # The plain module's own

    def _build_module_and_data(self, config: Config, setup_seed: int | None) -> None:
        """Without `data=`, the module has its own loaders."""
        warn_of_hidden({key: config.get(key) for key in ("data", "model")})
        self.data = instantiate(config.get("data") or None, "data")
        if getattr(self.data, "serves_a_task", False):
            raise InputError(
                f"{type(self.data).__name__} makes the batches of a Task, and the model is a plain "
                "LightningModule: name a LightningDataModule of your own with data=."
            )
        self.module = instantiate(config["model"], "model")
        repeat_draws_in_setup(self.module if self.data is None else self.data, setup_seed)

    def _prepare_scoring(self, trainer: Trainer, config: Config) -> None:
        self._scored_rows = ScoredRows(Path(config["output_dir"], SCORED_ROWS))
        internals.add_callbacks(trainer, [self._scored_rows, StopOnSignal()])
        internals.put_first(trainer, ScoreAsOneProcess())

    def _has_loader(self, method: str) -> bool:
        return is_overridden(method, self.module) or is_overridden(method, self.data)

    def _has_split(self, split: str) -> bool:
        loader = {"validation": "val_dataloader", "test": "test_dataloader"}.get(split)
        if loader is None:
            return False
        return self._has_loader(loader) and is_overridden(f"{split}_step", self.module)

    def _score_split(self, trainer: Trainer, split: str, path: str | None) -> dict[str, float]:
        trainer.callback_metrics.clear()  # ddp_spawn would keep validation's metrics in the test
        stage = trainer.validate if split == "validation" else trainer.test
        stage(self.module, datamodule=self.data, ckpt_path=path, weights_only=True, verbose=False)
        return {name: float(value) for name, value in trainer.callback_metrics.items()}


def evaluation_config(trained: Blueprint, given: Config) -> Config:
    """Without the training run's callbacks and loggers, which would write into its folder."""
    writers = {"callbacks": given.get("callbacks"), "logger": given.get("logger")}
    config = merge(trained.config, given) | writers
    check_types(config, rules.EVAL_TYPES)
    return config


def _without_task_settings(config: Config, job: Job) -> Config:
    """Refuse a setting that would have no effect, and drop the sections that nothing reads."""
    model = locate(config["model"], "model")
    if inspect.isclass(model) and not issubclass(model, LightningModule):
        raise InputError(
            f"{model.__name__} is no LightningModule, and its YAML names no task to train it in: "
            "add one to its defaults, as configs/model/ shows."
        )
    switched_on = [key for key in rules.TASK_FEATURES if config.get(key)]
    for key in [*job.typed, *_set_by_experiment(job), *switched_on]:
        # The module may still read it through a link, as in `lr: ${optimizer.lr}`.
        is_linked = any(within(key, source) or within(source, key) for source in job.links.values())
        if within(key, *rules.NEED_A_TASK) and not is_linked:
            remedy = "remove it, and set the module's own arguments, as in model.lr=0.01"
            raise no_effect(f"{model.__name__} is a plain LightningModule", key, remedy)
    return {key: value for key, value in config.items() if key not in rules.TASK_SECTIONS}


def _set_by_experiment(job: Job) -> list[str]:
    chosen = [choice for choice in job.choices if choice.lstrip("+").startswith("experiment=")]
    if not chosen:
        return []
    ours, *users = job.config_folders or [Path()]
    return list(_set_by(f"experiment/{chosen[-1].partition('=')[2]}", [*users, ours]))


def _set_by(recipe: str, folders: list[Path]) -> Iterator[str]:
    """The settings and groups that a YAML file sets, and those of the recipes that it extends."""
    paths = (folder / f"{recipe.removesuffix('.yaml')}.yaml" for folder in folders)
    if (file := next(filter(Path.is_file, paths), None)) is None:
        return
    content = yaml.safe_load(file.read_bytes()) or {}
    for entry in content.pop("defaults", []):
        if isinstance(entry, str):  # a file beside this one
            extended = posixpath.join(posixpath.dirname(recipe), entry).lstrip("/")
            yield from _set_by(extended, folders)
            continue
        ((key, choice),) = entry.items()  # as in {"override /optimizer": "sgd"}
        group = key.split()[-1].lstrip("/").partition("@")[0]
        if group == "experiment":
            yield from _set_by(f"experiment/{choice}", folders)
        elif choice is not None:
            yield group
    yield from flatten(content)

"""Run any LightningModule and LightningDataModule, which `model=` and `data=` name, as they are."""

import inspect
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from lightning import LightningModule, Trainer, seed_everything
from lightning.pytorch.utilities.model_helpers import is_overridden

from seqlab.data.module import TextDataModule
from seqlab.errors import InputError
from seqlab.runs.build import LOADER_OPTIONS
from seqlab.runs.job import Job
from seqlab.runs.resuming import Start
from seqlab.runs.status import SCORED_ROWS
from seqlab.settings.compare import Config, flatten, within
from seqlab.settings.instantiate import instantiate, locate, parameters
from seqlab.settings.redaction import warn_of_hidden
from seqlab.training import lightning_internals as internals
from seqlab.training.averaging import AveragingSupport
from seqlab.training.divergence import FiniteWeights
from seqlab.training.epoch_means import EpochMeans
from seqlab.training.one_process import ScoreAsOneProcess
from seqlab.training.plain_figures import PlainFigures
from seqlab.training.plain_progress import PlainProgress
from seqlab.training.scored_rows import ScoredRows
from seqlab.training.seeded_setup import repeat_draws_in_setup, seed_for_setup
from seqlab.training.signals import StopOnSignal
from seqlab.weights.checkpoint import Blueprint

# Only a task reads these. A plain module builds its own optimizers and batches.
TASK_SECTIONS = "task", "tokenizer", "optimizer", "schedule", "search", "adapter"
TASK_FEATURES = "init_from", "freeze", "compile", "test_before"
TASK_SETTINGS = (
    "prefix",
    "max_source_length",
    "max_target_length",
    "special_tokens_in_text",
    "chat_template_kwargs",
    "padded",
    *LOADER_OPTIONS,
)


def is_plain(config: Config) -> bool:
    return not config.get("task")


def settle(config: Config, job: Job) -> Config:
    """Refuse a setting that would have no effect, and drop the sections that nothing reads."""
    model = locate(config["model"], "model")
    if inspect.isclass(model) and not issubclass(model, LightningModule):
        raise InputError(
            f"{model.__name__} is no LightningModule, and its YAML names no task to train it in: "
            "add one to its defaults, as configs/model/ shows."
        )
    asked = [
        *job.typed,
        *_set_by_experiment(job),
        *(key for key in TASK_FEATURES if config.get(key)),
    ]
    for key in asked:
        is_linked = any(within(key, source) or within(source, key) for source in job.links.values())
        if within(key, *TASK_SECTIONS, *TASK_FEATURES, *TASK_SETTINGS) and not is_linked:
            raise InputError(
                f"{model.__name__} is a plain LightningModule, so {key} would have no effect: "
                "remove it, and set the module's own arguments, as in model.lr=0.01."
            )
    return {key: x for key, x in config.items() if key not in TASK_SECTIONS}


def _set_by_experiment(job: Job) -> Iterator[str]:
    names = [x.partition("=")[2] for x in job.choices if x.lstrip("+").startswith("experiment=")]
    ours, *users = job.config_folders or [Path()]
    return _set_by(f"experiment/{names[-1]}", [*users, ours]) if names else iter(())


def _set_by(recipe: str, folders: list[Path]) -> Iterator[str]:
    """The settings and groups that a YAML file sets, and those of the recipes that it extends."""
    paths = (x / f"{recipe.removesuffix('.yaml')}.yaml" for x in folders)
    file = next(filter(Path.is_file, paths), None)
    content = (yaml.safe_load(file.read_bytes()) or {}) if file else {}
    for entry in content.pop("defaults", []):
        if isinstance(entry, str):
            yield from _set_by(
                posixpath.join(posixpath.dirname(recipe), entry).lstrip("/"), folders
            )
            continue
        ((key, choice),) = entry.items()
        group = key.split()[-1].lstrip("/").partition("@")[0]
        if group == "experiment":
            yield from _set_by(f"experiment/{choice}", folders)
        elif choice is not None:
            yield group
    yield from flatten(content)


def settle_for_training(config: Config, job: Job) -> Config:
    config = settle(config, job)
    data = config.get("data") or {}
    arguments = parameters(locate(data, "data")) if "_target_" in data else {}
    # debug= sets data.num_workers=0, also for a DataModule that has no such argument.
    if data.get("num_workers") == 0 and "num_workers" not in arguments:
        config = config | {"data": {key: x for key, x in data.items() if key != "num_workers"}}
    if not (config["ckpt_path"] or "trainer.use_distributed_sampler" in job.typed):
        config = config | {"trainer": config["trainer"] | {"use_distributed_sampler": True}}
    return config


class PlainTraining:
    """As `TaskTraining`, for a LightningModule that is no `Task`."""

    def __init__(self, trainer: Trainer, config: Config, start: Start | None) -> None:
        setup_seed = start.run["setup_seed"] if start else seed_for_setup(config["seed"])
        self.trainer, (self.module, self.data) = trainer, _build(config, setup_seed)
        if not any(is_overridden("train_dataloader", x) for x in (self.module, self.data)):
            name = type(self.module).__name__
            raise InputError(f"{name} has no train_dataloader: add a data= with one.")
        means = EpochMeans()
        own = [PlainProgress(), means, PlainFigures(means), FiniteWeights(), AveragingSupport()]
        internals.add_callbacks(trainer, own)
        self.rows = _prepare_scoring(trainer, config)
        run = {"setup_seed": setup_seed}
        self.blueprint = Blueprint(config, config["model"], tokenizer="", labels=[], run=run)

    def prepare(self) -> dict[str, float]:
        return {}

    def score(self, path: str | None) -> dict[str, float]:
        splits = ["validation", "test"] if self.blueprint.config["test"] else ["validation"]
        present = [split for split in splits if _has_split(self.module, self.data, split)]
        scores = {x: _score(self.trainer, self.module, self.data, x, path) for x in present}
        self.rows.clean_up(self.trainer)
        validation, test = scores.get("validation", {}), scores.get("test", {})
        shared = validation.keys() & test.keys()  # such as "loss", or one would replace the other
        return {
            f"{prefix}/{name}" if name in shared else name: value
            for prefix, found in (("val", validation), ("test", test))
            for name, value in found.items()
        }


def evaluate(trainer: Trainer, config: Config, trained: Blueprint) -> dict[str, float]:
    """The data is built under the training run's seed, so that it has that run's splits."""
    seed_everything(trained.config["seed"], verbose=False)
    module, data = _build(config, trained.run["setup_seed"])
    seed_everything(config["seed"], verbose=False)
    if not _has_split(module, data, split := config["split"]):
        raise InputError(f"{type(module).__name__} has no step or no loader for split={split}.")
    rows = _prepare_scoring(trainer, config)
    metrics = _score(trainer, module, data, split, config["ckpt_path"])
    rows.clean_up(trainer)
    return metrics


def _prepare_scoring(trainer: Trainer, config: Config) -> ScoredRows:
    rows = ScoredRows(Path(config["output_dir"], SCORED_ROWS))
    internals.add_callbacks(trainer, [rows, StopOnSignal()])
    internals.put_first(trainer, ScoreAsOneProcess())
    return rows


def _build(config: Config, setup_seed: int | None) -> tuple[LightningModule, Any]:
    """Without `data=`, the module has its own loaders."""
    warn_of_hidden({key: config.get(key) for key in ("data", "model")})
    data = instantiate(config.get("data") or None, "data")
    if isinstance(data, TextDataModule):
        raise InputError(
            f"{type(data).__name__} makes the batches of a Task, and the model is a plain "
            "LightningModule: name a LightningDataModule of your own with data=."
        )
    module = instantiate(config["model"], "model")
    repeat_draws_in_setup(module if data is None else data, setup_seed)
    return module, data


def _has_split(module: LightningModule, data: Any, split: str) -> bool:
    if (loader := {"validation": "val_dataloader", "test": "test_dataloader"}.get(split)) is None:
        return False
    has_loader = is_overridden(loader, module) or is_overridden(loader, data)
    return has_loader and is_overridden(f"{split}_step", module)


def _score(
    trainer: Trainer, module: LightningModule, data: Any, split: str, path: str | None
) -> dict[str, float]:
    trainer.callback_metrics.clear()  # ddp_spawn would keep validation's metrics in the test
    stage = trainer.validate if split == "validation" else trainer.test
    stage(module, datamodule=data, ckpt_path=path, weights_only=True, verbose=False)
    return {name: float(value) for name, value in trainer.callback_metrics.items()}

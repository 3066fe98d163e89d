"""seqlab-eval: score a model, and write each prediction beside its reference."""

from dataclasses import replace
from pathlib import Path

from lightning import Trainer

from seqlab.data.checks import check_data
from seqlab.data.files import FileData
from seqlab.data.module import TextDataModule
from seqlab.errors import InputError
from seqlab.runs import build, plain_module, scored_data
from seqlab.runs.folder import opened
from seqlab.runs.inputs import input_digests
from seqlab.runs.job import Job
from seqlab.runs.results import (
    attach_task,
    record_cuts,
    record_start,
    recording,
    report,
    score,
    show_finished,
)
from seqlab.runs.sources import trained_model, with_base
from seqlab.runs.status import TRAINED, Status
from seqlab.runs.stored_rows import data_of_checkpoint
from seqlab.settings.code import code_of_job
from seqlab.settings.compare import Settings, flatten, in_folder, portable, within
from seqlab.settings.instantiate import check_types
from seqlab.settings.merge import left_open, merge
from seqlab.settings.migration import with_moved_targets
from seqlab.settings.paths import SPLITS, is_test, with_absolute_paths
from seqlab.tasks.base import Task
from seqlab.weights.checkpoint import Blueprint

TYPES = {"split": str}
MODEL_SETTINGS = "ckpt_path", "pretrained", "revision"


def run(given: build.Config, job: Job) -> None:
    if (given["pretrained"] or "task" in job.typed) and "data" not in job.typed:
        raise InputError(
            "A pretrained model names no data, nor does task=: add data=, as in data=files "
            "data.test=FILE."
        )
    given = with_moved_targets(given)
    own_data = [] if "_target_" in given["data"] else ["data"]
    checkpoint = trained_model(given, job, "loss_scale", "model", *own_data)
    trained = checkpoint.blueprint
    # The training run's callbacks and loggers would write into its folder.
    writers = {"callbacks": given.get("callbacks"), "logger": given.get("logger")}
    stored = trained.config
    inherited = (
        []
        if own_data
        else scored_data.inherited(stored.get("data") or {}, given["data"], job.typed)
    )
    config = merge(stored, given | {"data": left_open(given["data"], *inherited)}) | writers
    check_types(config, TYPES)
    if plain_module.is_plain(config):
        config, data, splits = plain_module.settle(config, job), None, list[str]()
    else:
        if scored_data.names_other_training_rows(config["data"], job.typed):
            trained = build.without_training_rows(trained)
        config, data, splits = _read_data(config, trained, inherited, is_trained_on=bool(own_data))

    settings = flatten(portable(config)) | _how_trained(trained)
    named = {key: x for key, x in settings.items() if within(key, *MODEL_SETTINGS)}
    rows = data.fingerprints() if data else {}
    wanted = Status(settings, rows, seed=config["seed"], inputs=input_digests(named))
    wanted = replace(wanted, drawn_from=data.digests_before_splitting() if data else {})
    wanted = replace(wanted, follow_seed=_follow_seed(trained, job))
    code = code_of_job(__name__, config)
    for name, entry in trained.run.get("code", {}).items():
        code[f"{TRAINED}.{name}"] = entry | ({"file": ""} if "file" in entry else {})

    with opened(Path(config["output_dir"]), wanted, code, job) as folder:
        config = config | in_folder(config, folder.path)
        if folder.status.state == "finished":
            return show_finished(config, job, folder.status)
        with recording(config, job, folder.status, code) as trainer:
            record_start(trainer, config, job, folder.status, code)
            if data is None:
                return report(trainer, config, plain_module.evaluate(trainer, config, trained))
            blueprint = build.with_training_rows(replace(trained.under(config), run={}), data)
            checkpoint = with_base(checkpoint, given, job)
            weights = checkpoint.weights, checkpoint.task_weights
            task = build.build_task(blueprint, data, *weights, base_weights=checkpoint.base_weights)
            del checkpoint, weights  # the model has its own copy
            report(trainer, config, _score(trainer, config, job, task, data, splits))


def _score(
    trainer: Trainer,
    config: build.Config,
    job: Job,
    task: Task,
    data: TextDataModule,
    splits: list[str],
) -> dict[str, float]:
    attach_task(trainer, config, task)
    encoded = {split: data.tokenised(split) for split in splits}  # before other ranks start
    if job.is_first_rank:
        check_data(data, splits)
    record_cuts(config, job, task, encoded)
    metrics: dict[str, float] = {}
    for split in splits:
        data.test_split = split
        metrics |= score(trainer, task, data, "val" if split == "validation" else split)
    return metrics


def _read_data(
    config: build.Config, trained: Blueprint, inherited: list[str], is_trained_on: bool
) -> tuple[build.Config, TextDataModule, list[str]]:
    """The config that describes the data, the data, and the names of the splits to score."""
    if (split := config["split"]) not in SPLITS and not is_test(split):
        raise InputError(f"split is train, validation, test or test_NAME, not {split!r}.")
    section = with_absolute_paths(config["data"])
    needs_train = build.lacks_training_rows(config, trained.learned)
    needed = section if needs_train else scored_data.without_other_files(section, split)
    config = config | {"data": build.complete_data(needed)}
    if is_trained_on:
        data = data_of_checkpoint(config, trained, training=False)
    else:
        data = build.build_data(config, training=False)
    data.learned = trained.learned
    if isinstance(files := getattr(data, "source", data), FileData):
        files.inherited_columns = {key.removesuffix("_column") for key in inherited}
    splits = (split == "test" and data.test_splits) or [data.split(split).name]
    for name in splits:
        scored_data.check_unchanged(trained, section, data, name)
    return config, data, splits


def _follow_seed(trained: Blueprint, job: Job) -> list[str]:
    """Those settings that followed the seed in training still do, unless they are typed anew."""
    earlier = trained.run.get("follow_seed", [])
    kept = [key for key in earlier if not within(key, *job.typed)]
    return [*job.follow_seed, *kept, *(f"{TRAINED}.{key}" for key in earlier)]


def _how_trained(trained: Blueprint) -> Settings:
    """The training run's settings that this command replaces. A report groups runs by them."""
    if not trained.run:
        return {}
    settings = flatten(portable(trained.config))
    replaced: tuple[str, ...]
    replaced = "trainer", "callbacks", "data", "task", "search", "prefix", "max_source_length"
    replaced += "max_target_length", "special_tokens_in_text", "chat_template_kwargs"
    found = {key: x for key, x in settings.items() if within(key, *replaced)}
    if train := trained.run.get("data", {}).get("train"):
        source = trained.run.get("drawn_from", {}).get("train")
        digest = source if source and trained.run.get("follow_seed") else train["sha256"]
        found["train data"] = train.get("part_of", digest)[:8]
    return {f"{TRAINED}.{key}": x for key, x in found.items()}

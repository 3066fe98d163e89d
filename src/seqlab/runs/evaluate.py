"""seqlab-eval: score a model, and write each prediction beside its reference."""

from seqlab.data.checks import check_data
from seqlab.data.files import FileData
from seqlab.data.module import TextDataModule
from seqlab.errors import InputError
from seqlab.runs import build, scored_data
from seqlab.runs.code import code_of_job
from seqlab.runs.folder import TRAINED, RunFolder, Status
from seqlab.runs.inputs import input_digests
from seqlab.runs.job import Job
from seqlab.runs.results import record_start, recording, report, score
from seqlab.runs.sources import trained_model
from seqlab.runs.trainer import build_trainer
from seqlab.settings.compare import Settings, flatten, portable, within
from seqlab.settings.instantiate import check_types
from seqlab.settings.paths import SPLITS, is_test, with_absolute_paths
from seqlab.weights.checkpoint import Blueprint

TYPES = {"split": str}


def run(given: build.Config, job: Job) -> None:
    if given["pretrained"] and "_target_" not in given["data"]:
        raise InputError(
            "A pretrained model names no data: add data=, as in data=files data.test=FILE."
        )
    folder = RunFolder(given["output_dir"], job)
    if (folder.path / "checkpoints").exists():
        raise InputError(f"{folder.path} holds a training run: name another hydra.run.dir.")
    own_data = [] if "_target_" in given["data"] else ["data"]
    checkpoint = trained_model(given, job, "loss_scale", *own_data)
    trained, blueprint = checkpoint.blueprint, build.restore(checkpoint, given)
    config = blueprint.config
    # The training run's callbacks and loggers would write into its folder.
    config |= {"callbacks": given.get("callbacks"), "logger": given.get("logger")}
    check_types(config, TYPES)
    data, splits = _read_data(config, trained, job)

    # All that can be refused comes before the folder is claimed.
    task = build.build_task(blueprint, data, checkpoint.weights, checkpoint.task_weights)
    del checkpoint  # the model has its own copy
    for split in splits:
        data.tokenised(split)  # once, before other ranks start
    if job.is_first_rank:
        check_data(data, splits)
    settings = flatten(portable(config)) | _how_trained(trained)
    inputs = input_digests(
        {key: given[key] for key in ("ckpt_path", "pretrained", "revision") if key in given}
    )
    wanted = Status(settings, data.fingerprints(), seed=config["seed"], inputs=inputs)
    if folder.holds_another_run(wanted, "nothing"):
        build_trainer(config)

    with folder.claimed(wanted, "nothing") as status, recording(config, job, status) as trainer:
        code = code_of_job(__name__, config, job.launch)
        for name, entry in trained.run.get("code", {}).items():
            code[f"{TRAINED}.{name}"] = {"digest": entry["digest"]}
        record_start(trainer, config, job, status, code)
        metrics: dict[str, float] = {}
        for split in splits:
            data.test_split = split
            metrics |= score(trainer, task, data, "val" if split == "validation" else split)
        report(trainer, config, metrics)


def _read_data(
    config: build.Config, trained: Blueprint, job: Job
) -> tuple[TextDataModule, list[str]]:
    """With the names of the splits to score."""
    if (split := config["split"]) not in SPLITS and not is_test(split):
        raise InputError(f"split is train, validation, test or test_NAME, not {split!r}.")
    inherited = scored_data.inherited_settings(
        trained.config["data"], config["data"], job.overrides
    )
    inherited = {key: x for key, x in inherited.items() if config["data"].get(key) != x}
    section = with_absolute_paths(config["data"] | inherited)
    config["data"] = scored_data.without_other_files(section, split)
    data = build.build_data(config, training=False)
    data.learned = trained.learned
    if isinstance(files := getattr(data, "source", data), FileData):
        files.inherited_columns = {key.removesuffix("_column") for key in inherited}
    splits = (split == "test" and data.test_splits) or [data.split(split).name]
    for name in splits:
        scored_data.check_unchanged(trained, section, data, name)
    return data, splits


def _how_trained(trained: Blueprint) -> Settings:
    """The training run's settings that this command replaces. A report groups runs by them."""
    if not trained.run:
        return {}
    settings = flatten(portable(trained.config))
    replaced = "trainer", "callbacks", "data", "task", "search", "prefix", "max_source_length"
    found = {key: x for key, x in settings.items() if within(key, *replaced, "max_target_length")}
    if train := trained.run.get("data", {}).get("train"):
        found["train data"] = train.get("part_of", train["sha256"])[:8]
    return {f"{TRAINED}.{key}": x for key, x in found.items()}

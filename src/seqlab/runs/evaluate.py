"""seqlab-eval: score a trained model in a run folder of its own."""

from dataclasses import replace
from pathlib import Path

from seqlab.errors import InputError
from seqlab.runs.builder import Builder
from seqlab.runs.devices import with_accelerator
from seqlab.runs.folder import open_run_folder
from seqlab.runs.inputs import named_checkpoint
from seqlab.runs.job import Job
from seqlab.runs.results import record_start, recording, report, show_finished
from seqlab.runs.status import Status
from seqlab.settings.code import Code
from seqlab.settings.compare import Config, Settings, flatten, in_folder, portable, within
from seqlab.settings.migration import with_moved_targets
from seqlab.settings.rules import KEPT_AS_TRAINED, SCORED_MODEL, TRAINED
from seqlab.training.checkpoints import map_checkpoints
from seqlab.weights.checkpoint import Blueprint, Checkpoint


def checkpoint_to_score(given: Config, job: Job) -> Checkpoint | None:
    """None for a pretrained model, which the builder reads."""
    if (given["pretrained"] or "task" in job.typed) and "data" not in job.typed:
        raise InputError(
            "A pretrained model names no data, nor does task=: add data=, as in data=files "
            "data.test=FILE."
        )
    built = ["loss_scale", "model"]
    if "_target_" not in given["data"]:
        built.append("data")  # the checkpoint's own
    return named_checkpoint(with_moved_targets(given), job, *built)


def run(given: Config, builder: Builder) -> None:
    """`given` has the command's settings, with ??? for those that the checkpoint supplies."""
    job = builder.job
    config, trained = builder.settle_evaluation(with_accelerator(with_moved_targets(given), job))
    settings = flatten(portable(config)) | _how_trained(trained)
    model = {key: value for key, value in settings.items() if within(key, *SCORED_MODEL)}
    wanted = Status(settings, builder.rows, seed=config["seed"], drawn_from=builder.drawn_from)
    wanted = replace(wanted, inputs=builder.input_digests(model))
    wanted = replace(wanted, follow_seed=_follow_seed(trained, job))
    code = builder.code(__name__, config) | _code_of_training(trained)

    with open_run_folder(Path(config["output_dir"]), wanted, code, job) as folder:
        config = config | in_folder(config, folder.path)
        if folder.status.state == "finished":
            return show_finished(config, builder, folder.status)
        with recording(config, builder, folder.status, code) as trainer:
            record_start(trainer, config, job, folder.status, code)
            map_checkpoints(trainer)
            report(trainer, config, builder.evaluate(trainer, config))


def _code_of_training(trained: Blueprint) -> Code:
    """Without the files' paths: it is the code of that time, whatever those files hold now."""
    return {
        f"{TRAINED}.{name}": entry | {"file": ""} if "file" in entry else entry
        for name, entry in trained.run.get("code", {}).items()
    }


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
    kept = {key: value for key, value in settings.items() if within(key, *KEPT_AS_TRAINED)}
    if train := trained.run.get("data", {}).get("train"):
        # Runs whose hold-out follows the seed, and the folds of one data set, are still one group.
        source = trained.run.get("drawn_from", {}).get("train")
        digest = source if source and trained.run.get("follow_seed") else train["sha256"]
        kept["train data"] = train.get("part_of", digest)[:8]
    return {f"{TRAINED}.{key}": value for key, value in kept.items()}

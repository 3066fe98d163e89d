"""seqlab-eval: score a model, and write each prediction beside its reference."""

from typing import Literal

from seqlab.errors import InputError
from seqlab.runs import build
from seqlab.runs.folder import RunFolder, Status
from seqlab.runs.job import Job
from seqlab.runs.results import record_start, recording, report, score
from seqlab.runs.sources import trained_model
from seqlab.settings.compare import flatten, portable
from seqlab.settings.instantiate import check_types
from seqlab.settings.paths import DATA_PATHS

TYPES = {"split": Literal["train", "validation", "test"]}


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
    blueprint = build.restore(checkpoint, given)
    config = blueprint.config
    # The training run's callbacks and loggers would write into its folder.
    config |= {"callbacks": given.get("callbacks"), "logger": given.get("logger")}
    check_types(config, TYPES)
    if config["data"].get(config["split"]) and config["split"] != "train":
        # The user's other files are not needed, and may have gone.
        others = [
            x for x in DATA_PATHS if x in config["data"] and not x.startswith(config["split"])
        ]
        config["data"] |= dict.fromkeys(others)
    data = build.build_data(config, training=False)
    data.test_split = split = config["split"]
    data.split(split)

    wanted = Status(flatten(portable(config)), data.fingerprints(), seed=config["seed"])
    with folder.claimed(wanted, "nothing") as status, recording(config, job, status) as trainer:
        task = build.build_task(blueprint, data, checkpoint.weights, checkpoint.task_weights)
        del checkpoint  # the model has its own copy
        data.tokenised(split)  # once, before other ranks start
        record_start(trainer, config, job, status)
        prefix = "val" if split == "validation" else split
        report(trainer, config, score(trainer, task, data, prefix))

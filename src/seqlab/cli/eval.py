"""seqlab-eval: score a model, and write each prediction beside its reference."""

from typing import Literal

from seqlab import build
from seqlab.cli.results import record_config, recording, report
from seqlab.cli.sources import trained_model
from seqlab.errors import InputError
from seqlab.instantiate import check_types

TYPES = {"split": Literal["train", "validation", "test"]}


def run(given: build.Config) -> None:
    if given["pretrained"] and "_target_" not in given["data"]:
        raise InputError(
            "A pretrained model names no data of its own: add data=, as in data=cnndm."
        )
    checkpoint = trained_model(given)
    blueprint = build.restore(checkpoint, given)
    config = blueprint.config
    # The training run's callbacks and loggers would write into its folder.
    config |= {"callbacks": given.get("callbacks"), "logger": given.get("logger")}
    check_types(config, TYPES)

    with recording(config) as trainer:
        data = build.build_data(config)
        task = build.build_task(blueprint, data, checkpoint.weights)
        del checkpoint  # the model has its own copy
        task.test_prefix = "val" if config["split"] == "validation" else config["split"]
        batches = data.eval_dataloader(config["split"])
        record_config(trainer, config)
        (metrics,) = trainer.test(task, batches, verbose=False)
        report(trainer, config, metrics, tested=True)

"""seqlab-eval: score a checkpoint, and write each prediction beside its reference."""

from typing import Literal

from seqlab import build
from seqlab.checkpoint import read_checkpoint
from seqlab.cli.results import record_config, recording, report
from seqlab.errors import InputError
from seqlab.instantiate import check_types

TYPES = {"split": Literal["train", "validation", "test"]}


def run(given: build.Config) -> None:
    if not given["ckpt_path"]:
        raise InputError("There is nothing to score: add ckpt_path=.../checkpoints/best.ckpt.")
    checkpoint = read_checkpoint(given["ckpt_path"])
    blueprint = build.restore(checkpoint, given)
    config = blueprint.config
    # The training run's callbacks and loggers would write into its folder.
    config |= {"callbacks": given.get("callbacks"), "logger": given.get("logger")}
    check_types(config, TYPES)

    with recording(config) as trainer:
        data = build.build_data(config)
        task = build.build_task(blueprint, data, checkpoint.weights)
        task.test_prefix = "val" if config["split"] == "validation" else config["split"]
        batches = data.eval_dataloader(config["split"])
        record_config(trainer, config)
        (metrics,) = trainer.test(task, batches, verbose=False)
        report(trainer, config, metrics, tested=True)

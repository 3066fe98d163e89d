"""seqlab-train: fit, then score the best checkpoint."""

import logging
import secrets
from dataclasses import replace
from pathlib import Path

from lightning import Trainer, seed_everything

from seqlab import build
from seqlab.checkpoint import Blueprint, read_checkpoint
from seqlab.cli.results import record_config, recording, report
from seqlab.cli.sources import starting_point
from seqlab.data.module import TextDataModule
from seqlab.errors import InputError
from seqlab.instantiate import check_types, instantiate
from seqlab.tasks.base import Task
from seqlab.transfer import inherit_forced_tokens

log = logging.getLogger(__name__)

TYPES = {
    "seed": int | None,
    "tags": list[str | int],
    "init_from": str | None,
    "test": bool,
    "test_before": bool,
    "compile": bool,
}


def run(config: build.Config) -> float | None:
    """Returns the monitored figure of the best checkpoint, which is what a sweeper optimises."""
    check_types(config, TYPES)
    resumed = _resume(config) if config["ckpt_path"] else None
    if config["seed"] is None:
        config["seed"] = secrets.randbelow(2**32) if resumed is None else resumed.config["seed"]
    if not 0 <= config["seed"] < 2**32:
        raise InputError(f"seed lies between 0 and {2**32 - 1}, not at {config['seed']}.")
    for key in "path", "train", "validation", "test":
        if path := config["data"].get(key):  # so that `eval` finds the data from any folder
            config["data"][key] = str(Path(str(path)).expanduser().resolve())
    seed_everything(config["seed"], workers=True, verbose=False)
    log.info("seed=%d", config["seed"])

    with recording(config) as trainer:
        data = build.build_data(config)
        task = _build_task(config, data, resumed)
        testing = config["test"] and "test" in data.splits
        if config["test"] and not testing:
            log.warning("The data has no test split, so only validation is scored.")
        # Here a bad row stops the run before it trains, and other ranks find the cache warm.
        for split in ["validation", "test"] if testing else ["validation"]:
            data.tokenised(split)
        batches = data.train_dataloader()
        if resumed is None and not config["init_from"]:
            task.observe(batches)

        record_config(trainer, config)
        results = []
        if testing and config["test_before"] and resumed is None:
            task.test_prefix = "before"
            results += trainer.test(task, data, verbose=False)
            task.test_prefix = "test"
        trainer.fit(task, data, ckpt_path=config["ckpt_path"], weights_only=True)

        scoring: build.Config = {
            "ckpt_path": _best(trainer),
            "weights_only": True,
            "verbose": False,
        }
        results += trainer.validate(task, data, **scoring)
        results += trainer.test(task, data, **scoring) if testing else []
        metrics = {name: value for result in results for name, value in result.items()}
        tested = any(name.startswith("test/") for name in metrics)
        report(trainer, config, metrics, tested)
    return metrics.get(config["monitor"])


def _build_task(config: build.Config, data: TextDataModule, resumed: Blueprint | None) -> Task:
    weights = None
    if resumed is not None:
        blueprint = replace(resumed, config=config)
    elif config["init_from"]:
        source = starting_point(config, data.split("train").labels())
        blueprint, weights = source.blueprint, source.weights
    else:
        blueprint = build.draw_blueprint(config, data)
    return build.build_task(
        blueprint,
        data,
        weights,
        optimizer=instantiate(config["optimizer"], "optimizer"),
        schedule=instantiate(config["schedule"], "schedule"),
        compile=config["compile"],
        stamp=blueprint.stamp(),
    )


def _best(trainer: Trainer) -> str | None:
    """None stands for the weights in memory, when checkpoints are off."""
    return getattr(trainer.checkpoint_callback, "best_model_path", None) or None


def _resume(config: build.Config) -> Blueprint:
    """The checkpoint's state would silently win over these settings, so they must not differ."""
    config["ckpt_path"] = str(Path(config["ckpt_path"]).expanduser())
    stored = read_checkpoint(config["ckpt_path"]).blueprint
    if config["init_from"] and config["init_from"] == stored.config["init_from"]:
        config |= {section: stored.config[section] for section in ("model", "tokenizer")}
        inherit_forced_tokens(config, stored.config)
    for section in "model", "tokenizer", "optimizer":
        old, new = stored.config[section] or {}, config[section] or {}
        for key in [*old, *new]:
            if old.get(key) != new.get(key):
                raise InputError(
                    f"The checkpoint has {section}.{key}={old.get(key)}, not {new.get(key)}: to "
                    "resume, repeat the command that made it and add ckpt_path=."
                )
    return stored

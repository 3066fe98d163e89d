"""Read the checkpoints and run folders of earlier releases."""

from collections.abc import Container, Mapping
from copy import copy
from typing import Any

# Settings that the configs have gained. While one has this value, a run is what it was without it.
ADDED_SETTINGS: dict[str, Any] = {
    "freeze": None,
    "revision": None,
    "tf32": None,
    "pin_memory": False,
    "persistent_workers": False,
    "padded": None,
    "tokenizer.revision": None,
    "task.metrics": None,
    "optimizer.groups": None,
    "optimizer.layer_decay": None,
    "tokenizer.strip_accents": False,
    "data.tests": None,
    "data.test_targets": None,
    "data.train_rows": None,
    "data.num_folds": None,
    "data.fold": None,
    "data.check_labels": True,
    "data.label_separator": None,
    "data.tokenise_workers": None,
    "data.extra_cells": None,
    "data.revision": None,
    "data.data_files": None,
    "data.splits": {"train": None, "validation": None, "test": None},
    "data.splits.train": None,
    "data.splits.validation": None,
    "data.splits.test": None,
    "search.max_new_tokens": None,
    "search.repetition_penalty": 1.0,
    "search.do_sample": False,
    "search.temperature": 1.0,
    "search.top_k": 50,
    "search.top_p": 1.0,
}
# The same, for the arguments of single classes. A stored config is not given these.
ADDED_ARGUMENTS: dict[str, Any] = {
    "callbacks.best_checkpoint.weights_only": False,
    "model.copy": False,
    "model.coverage": False,
    "task.bag_weight": 0.0,
    "task.coverage_weight": 0.0,
    "task.initial_mask_rate": None,
    "task.whole_words": False,
}


def without_added(
    settings: Mapping[str, Any], prefix: str = "", accepted: Container[str] = ()
) -> dict[str, Any]:
    """Drop the added settings that are not in use. `prefix` is for one section, as in "task.".

    `accepted` names the arguments of that section's class, which may be a subclass that was written
    before they were added, or the user's own class with other defaults.
    """
    arguments = {
        key: x for key, x in ADDED_ARGUMENTS.items() if key.removeprefix(prefix) not in accepted
    }
    unused = ADDED_SETTINGS | arguments
    return {key: x for key, x in settings.items() if unused.get(prefix + key, ...) != x}


def upgrade_from_1(entry: dict[str, Any]) -> dict[str, Any]:
    """For what a checkpoint holds under its `seqlab` key."""
    config: dict[str, Any] = {
        key: dict(x) if isinstance(x, dict) else x for key, x in entry["config"].items()
    }
    for key, value in ADDED_SETTINGS.items():
        section, _, name = key.rpartition(".")
        (config.get(section) or {} if section else config).setdefault(name, copy(value))
    run = dict(entry.get("run", {}))
    if guessed_direction(config.get("monitor", "loss"), config.get("monitor_mode")) == "max":
        run["assumed_mode"] = None if config.get("monitor_mode") else "max"
    return entry | {"config": config, "run": run}


def guessed_direction(monitor: str, mode: str | None) -> str:
    """How format 1 chose best.ckpt."""
    return mode or ("min" if monitor.endswith(("loss", "perplexity")) else "max")

"""The data of seqlab-eval: what it takes from the checkpoint, and whether it is still the same."""

import logging
from collections.abc import Sequence
from typing import Any

from seqlab.data.files import FileData
from seqlab.data.module import TextDataModule
from seqlab.errors import InputError
from seqlab.runs.resuming import describe_change
from seqlab.settings.compare import Config, differences, within
from seqlab.settings.paths import is_test, with_absolute_paths
from seqlab.settings.rules import (
    DATA_PATHS,
    INHERITED_DATA,
    NAMED_PATHS,
    NOT_ABOUT_TRAINING_ROWS,
    SPLITS,
)
from seqlab.task_runs import assemble
from seqlab.task_runs.stored_rows import data_of_checkpoint
from seqlab.weights.checkpoint import Blueprint

log = logging.getLogger(__name__)


def read(
    config: Config, trained: Blueprint, inherited: list[str], has_own_data: bool
) -> tuple[Config, TextDataModule, list[str]]:
    """The config that describes the data, the data, and the names of the splits to score.

    With `has_own_data`, the command has named data in place of the checkpoint's.
    """
    if (split := config["split"]) not in SPLITS and not is_test(split):
        raise InputError(f"split is train, validation, test or test_NAME, not {split!r}.")
    section = with_absolute_paths(config["data"])
    needs_train = assemble.lacks_training_rows(config, trained.learned)
    needed = section if needs_train else _without_other_files(section, split)
    config = config | {"data": assemble.complete_data(needed)}
    if has_own_data:
        data = assemble.build_data(config, training=False)
    else:
        data = data_of_checkpoint(config, trained, training=False)
    data.learned = trained.learned
    if isinstance(files := getattr(data, "source", data), FileData):
        files.inherited_columns = {key.removesuffix("_column") for key in inherited}
    has_tests = split == "test" and data.test_splits
    splits = data.test_splits if has_tests else [data.split(split).name]
    for name in splits:
        _check_unchanged(trained, section, data, name)
    return config, data, splits


def inherited(stored: Config, given: Config, typed: Sequence[str]) -> list[str]:
    """The keys of the checkpoint's `data` that a new section, as data=files, leaves open."""

    def is_open(key: str) -> bool:
        if "test" not in given and key != "stratify":  # which any hold-out depends on
            return False
        if key.endswith("_column"):
            return stored[key] is not None and given.get(key) in (None, key.removesuffix("_column"))
        return key in INHERITED_DATA and key in given and given[key] == INHERITED_DATA[key]

    differing = (key for key in stored if stored[key] != given.get(key))
    return [key for key in differing if is_open(key) and f"data.{key}" not in typed]


def names_other_training_rows(data: Config, typed: Sequence[str]) -> bool:
    """Whether the rows that a task keeps, such as its shots, have to be drawn again.

    `data=files data.test=new.csv` has no training split, so it leaves them to the checkpoint.
    """
    keys = [key.removeprefix("data.") for key in typed if within(key, "data")]
    if "data" in keys and "train" in data and not data["train"]:
        return "seed" in keys
    return any(
        not (within(key, *NOT_ABOUT_TRAINING_ROWS) or key.endswith("_column")) for key in keys
    )


def _without_other_files(data: Config, split: str) -> Config:
    """The user's other files are not needed, and may have gone."""
    named = (data.get("tests") or {}) if "test" in data else {}
    if split == "validation" and data.get(split) and not data.get("num_folds"):
        kept = [split, f"{split}_target"]
    elif split == "test" and (data.get(split) or any(named.values())):
        kept = [split, f"{split}_target", *NAMED_PATHS]
    elif is_test(split) and named.get(name := split.removeprefix("test_")):
        kept = list(NAMED_PATHS)
        data = data | {key: {name: data[key].get(name)} for key in kept if data.get(key)}
    else:
        return data
    return data | {key: None for key in (*DATA_PATHS, *NAMED_PATHS) if key in data.keys() - kept}


def _check_unchanged(trained: Blueprint, section: Config, data: TextDataModule, split: str) -> None:
    """A hold-out that is drawn anew has rows that were trained on. `section` is today's `data`."""
    was, now = trained.run.get("data", {}).get(split), data.fingerprints()[split]
    if was is None or split == "train" or was["sha256"] == now["sha256"]:
        return
    is_held_out = split == "validation" and data.split(split).whole is not None
    read_from = "train" if is_held_out else split
    old, new = (_source(x, read_from) for x in (trained.config["data"], section))
    message = describe_change(split, was, now)
    if is_held_out and not differences(old, new):
        raise InputError(
            f"{message}. It is drawn from train, so it would now have rows that were trained on: "
            "restore the data and data.seed, or name a file with data.validation=."
        )
    if is_held_out:
        log.warning(
            "The validation split is drawn from other data than the checkpoint's. If the model "
            "was trained on some of its rows, the scores are too good."
        )
    elif not differences(old, new):
        log.warning("%s.", message)


def _source(section: Config, split: str) -> dict[str, Any]:
    """The settings that say where a split's rows come from."""
    keys = (
        "_target_",
        "name",
        "subset",
        "path",
        "splits",
        "revision",
        "data_files",
        split,
        f"{split}_target",
    )
    found = {key: x for key, x in section.items() if key in keys or key.endswith("_column")}
    return found | {"tests": (section.get("tests") or {}).get(split.removeprefix("test_"))}

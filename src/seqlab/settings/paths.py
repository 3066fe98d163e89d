"""The names of splits, and the settings that name the user's data files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

SPLITS = "train", "validation", "test"
DATA_PATHS = ["path", *(split + suffix for split in SPLITS for suffix in ("", "_target"))]
NAMED_PATHS = "tests", "test_targets"  # each holds a file for each named test set


def is_test(split: str) -> bool:
    """The test set that `data.tests.news` names is the split test_news."""
    return split.partition("_")[0] == "test"


def with_absolute_paths(data: Mapping[str, Any]) -> dict[str, Any]:
    """For the `data` section, so that a later command finds the files from any folder."""

    def absolute(path: Any) -> Any:
        return path and str(Path(str(path)).expanduser().resolve())

    changed = {key: absolute(data[key]) for key in DATA_PATHS if key in data}
    if isinstance(data.get("label_names"), str):
        changed["label_names"] = absolute(data["label_names"])
    if "test" in data:  # where `test` is no file, `tests` names splits
        for key in NAMED_PATHS:
            if isinstance(data.get(key), dict):
                changed[key] = {name: absolute(path) for name, path in data[key].items()}
    return {**data, **changed}

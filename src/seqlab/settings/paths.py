"""Tell a test split by its name, and make the paths of the user's data files absolute."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqlab.settings.rules import DATA_PATHS, NAMED_PATHS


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

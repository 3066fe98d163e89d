"""What a scored split leaves in a run's folder: a file of predictions, and pictures."""

from itertools import chain, count
from pathlib import Path

MAIN = "predictions.jsonl"
# As patterns. A run shows a few rows from the first of these that it has.
SHOWN_FILES = [MAIN, "val_predictions.jsonl", "test_*_predictions.jsonl"]
ALL_FILES = [*SHOWN_FILES, "before_predictions.jsonl", "before_*_predictions.jsonl"]

SHOWN = "text", "reference", "prediction"  # the keys of a record that tables of samples show
ROW_GROUP = "row_group"  # under data.group_column, a record's key for the number of its group

# A task chooses its pictures' names, so each file is marked, to tell it from one of the user's.
PICTURE_METADATA = {"Software": "a run of seqlab"}
_MARK = f"Software\0{PICTURE_METADATA['Software']}".encode()  # as a PNG stores that entry


def predictions_name(prefix: str, as_test: bool) -> str:
    """The file behind the figures PREFIX/.... seqlab-eval scores any split `as_test`."""
    is_main = prefix == "test" or (as_test and prefix in ("train", "val"))
    return MAIN if is_main else f"{prefix}_{MAIN}"


def is_picture_of_a_run(path: Path) -> bool:
    return path.suffix == ".png" and path.is_file() and _MARK in path.read_bytes()


def picture_path(folder: Path, name: str) -> Path:
    """NAME.png or, if the user has a file of that name, NAME.2.png and so on."""
    stems = chain([name], (f"{name}.{number}" for number in count(2)))
    paths = (folder / f"{stem}.png" for stem in stems)
    return next(path for path in paths if not path.exists() or is_picture_of_a_run(path))

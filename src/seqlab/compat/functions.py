"""Released functions that the code has no more use for."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from seqlab.readers.base import Columns, Record, Settings
from seqlab.readers.records import read_columns
from seqlab.settings.instantiate import accepted_kwargs


def accepted(target: Callable[..., Any], offers: Mapping[str, Any]) -> dict[str, Any]:
    return accepted_kwargs(target, offers)


def heads(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config["task"].items() if key == "next_sentence"}


def read_records(
    path: Path, columns: Columns, settings: Settings, answers: Path | None = None
) -> Iterator[Record]:
    marked = {name: x._replace(categorical=name == "label") for name, x in columns.items()}
    return read_columns(path, marked, settings, answers)

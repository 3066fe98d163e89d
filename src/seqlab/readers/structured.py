"""JSON Lines and Parquet, whose values have types. Each becomes the text that it was written as."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seqlab.errors import InputError, brief
from seqlab.readers.base import (
    Column,
    Columns,
    Noted,
    Place,
    Record,
    Settings,
    check_size,
    lines,
    locate,
)


def read_json_lines(path: Path, columns: Columns, settings: Settings) -> Iterator[Record]:
    blank = Noted("is blank, and is skipped")
    for row, line in enumerate(lines(path, settings)):
        where = Place.of(f"{path}, line {row + 1}", row)
        if not line.strip():
            blank.add(where)
            continue
        try:
            record = json.loads(line, parse_int=str, parse_float=str)
        except (json.JSONDecodeError, RecursionError) as error:
            cause = getattr(error, "msg", "nested too deeply")
            raise InputError(
                f"{where} is not JSON ({cause}): write one whole object a line."
            ) from error
        if not isinstance(record, dict):
            raise InputError(
                f'{where} is not an object: write one a line, as in {{"text": "..."}}.'
            )
        names = list(record)
        found = {field: names[locate(names, x, where)] for field, x in columns.items()}
        yield Record(where, _cells(record, found, columns, where))
    blank.tell(settings)


def read_parquet(path: Path, columns: Columns) -> Iterator[Record]:
    from pyarrow import ArrowException, parquet

    try:
        with path.open("rb") as source:
            file = parquet.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
            schema, number = file.schema_arrow, 0
            found = {
                f: schema.names[locate(schema.names, x, str(path))] for f, x in columns.items()
            }
            classes = {f: _class_names(schema.metadata or {}, x) for f, x in found.items()}
            for batch in file.iter_batches(256, columns=list({*found.values()})):
                for record in batch.to_pylist():
                    where, number = Place.of(f"{path}, row {number + 1}", number), number + 1
                    fields = _cells(record, found, columns, where)
                    # -1 stands for no class.
                    fields |= {f: names.get(fields[f], "") for f, names in classes.items() if names}
                    yield Record(where, fields)
    except (ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file ({brief(error)}).") from error


def _class_names(metadata: dict[bytes, bytes], column: str) -> dict[str, str]:
    """`datasets` stores a class as a number, and its names beside the table."""
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {str(i): name for i, name in enumerate(features.get(column, {}).get("names", []))}


def _cells(
    record: dict[str, Any], found: dict[str, str], columns: Columns, where: str
) -> dict[str, Any]:
    return {f: _cell(record[x], x, where, columns[f]) for f, x in found.items()}


def _cell(value: Any, name: str, where: str, column: Column) -> str | list[str]:
    if isinstance(value, list) and column.several:
        return [_text(item, name, where, nested=False) for item in value or [None]]
    if isinstance(value, list) and column.categorical and not column.nested:
        raise InputError(
            f"{where} has a list of labels in {name!r}, and this task takes one for each row: keep "
            "one, or write a multi-label task (docs/extending.md)."
        )
    return _text(value, name, where, column.nested)


def _text(value: Any, name: str, where: str, nested: bool) -> str:
    if value is None or value != value:  # NaN is how pandas writes a gap
        raise InputError(
            f'{where} has no value for {name!r}: add it, or write "" for an empty text.'
        )
    if nested and isinstance(value, list | dict):
        value = json.dumps(value, default=str)
    if isinstance(value, list | dict | bytes):
        raise InputError(f"{where}: {name!r} must be a string, not a {type(value).__name__}.")
    text = json.dumps(value) if isinstance(value, bool) else str(value)
    check_size(len(text), where)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{where} holds half of an escaped character: fix or remove it."
        ) from error
    return text

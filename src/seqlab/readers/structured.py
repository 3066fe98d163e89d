"""JSON and Parquet, whose values have types. Each becomes the text that it was written as."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from seqlab.errors import InputError, brief
from seqlab.readers.base import (
    Column,
    Columns,
    Place,
    Record,
    RepeatedWarning,
    Settings,
    Structured,
    check_size,
    has,
    lines,
    locate,
    several_labels,
)


class _Number:
    """A number of a JSON file as it is written, so that the text or the label 1.50 keeps its 0."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


_parse_json = partial(json.loads, parse_int=_Number, parse_float=_Number)


def read_json(path: Path, columns: Columns, settings: Settings) -> Iterator[Record]:
    """One array or object, which is held in memory, or else JSON Lines."""
    parts = filter(str.strip, lines(path, settings, any_length=True))
    first, second = next(parts, ""), next(parts, "")
    if not first or (second and re.fullmatch(r"\s*\{.*\}\s*\n", first)):
        yield from read_json_lines(path, columns, settings)
        return
    try:
        whole = _parse_json("".join(lines(path, settings, any_length=True)))
        items = whole if isinstance(whole, list) else [whole]
        rows = [row for item in items for row in _rows_within(item, columns) or [item]]
    except (json.JSONDecodeError, RecursionError) as error:
        line, cause = getattr(error, "lineno", 1), getattr(error, "msg", "nested too deeply")
        raise InputError(
            f"{path}, line {line} is not JSON ({cause}): write one array of objects, or one "
            "object a line."
        ) from error
    for row, item in enumerate(rows):
        yield _json_record(item, Place.of(f"{path}, item {row + 1}", row), columns)


def _rows_within(item: Any, columns: Columns) -> list[Any]:
    """An object that lacks a column stands for those in its one list of objects.

    They get its other keys, as each of SQuAD's questions gets its paragraph's context.
    """
    if not isinstance(item, dict):
        return []
    names = list(_with_nested(item))
    if all(x.optional or has(names, x) for x in columns.values()):
        return [item]
    lists = [key for key, x in item.items() if isinstance(x, list) and x and isinstance(x[0], dict)]
    if len(lists) != 1:
        return []
    outer = {key: x for key, x in item.items() if key != lists[0]}
    inner = [outer | x if isinstance(x, dict) else x for x in item[lists[0]]]
    found = [_rows_within(x, columns) for x in inner]
    # An object without the column stays among the others, to be refused with its place.
    rows = [row for x, own in zip(inner, found, strict=True) for row in own or [x]]
    return rows if any(found) else []


def read_json_lines(path: Path, columns: Columns, settings: Settings) -> Iterator[Record]:
    blank = RepeatedWarning("is blank, and is skipped")
    for row, line in enumerate(lines(path, settings)):
        where = Place.of(f"{path}, line {row + 1}", row)
        if not line.strip():
            blank.add(where)
            continue
        try:
            record = _parse_json(line)
        except (json.JSONDecodeError, RecursionError) as error:
            cause = getattr(error, "msg", "nested too deeply")
            raise InputError(
                f"{where} is not JSON ({cause}): write one whole object a line."
            ) from error
        yield _json_record(record, where, columns)
    blank.tell(settings)


def _json_record(record: Any, where: Place, columns: Columns) -> Record:
    if not isinstance(record, dict):
        raise InputError(f'{where} is not an object: write each row as {{"text": "..."}}.')
    flat = _with_nested(record)
    cells = _cells(flat, _found(list(flat), columns, where), columns, where)
    return Record(where, cells | _whole(record, columns))


def _whole(record: dict[str, Any], columns: Columns) -> dict[str, str]:
    return {x: json.dumps(record, default=_in_json) for x in columns if columns[x].whole_row}


def _with_nested(record: dict[str, Any], depth: int = 8) -> dict[str, Any]:
    """Also has what is within an object, under names such as translation.de."""
    inner = {
        f"{name}.{key}": value
        for name, x in record.items()
        if isinstance(x, dict) and depth
        for key, value in _with_nested(x, depth - 1).items()
    }
    # A top-level key that is itself called translation.de wins over the nested one.
    return record | {name: value for name, value in inner.items() if name not in record}


def read_parquet(path: Path, columns: Columns) -> Iterator[Record]:
    from pyarrow import ArrowException, parquet

    try:
        with path.open("rb") as source:
            file = parquet.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
            schema, number = file.schema_arrow, 0
            found = _found(list(_with_nested(_outline(schema))), columns, str(path))
            classes = {f: _class_names(schema.metadata or {}, x) for f, x in found.items()}
            tops = {x if x in schema.names else x.partition(".")[0] for x in found.values()}
            tops |= {*schema.names} if any(x.whole_row for x in columns.values()) else set()
            for batch in file.iter_batches(256, columns=list(tops)):
                for whole in batch.to_pylist():
                    record = _with_nested(whole)
                    where, number = Place.of(f"{path}, row {number + 1}", number), number + 1
                    for field, column in found.items():
                        record[column] = _named(record.get(column), classes[field])
                    cells = _cells(record, found, columns, where)
                    yield Record(where, cells | _whole(whole, columns))
    except (ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file ({brief(error)}).") from error


def _outline(fields: Any) -> dict[str, Any]:
    """Arrow's fields by name, with those of a struct in a dict."""
    from pyarrow import types

    return {x.name: _outline(x.type) if types.is_struct(x.type) else None for x in fields}


def _class_names(metadata: dict[bytes, bytes], column: str) -> dict[int, str]:
    """`datasets` stores a class as a number, and its names beside the table."""
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    feature = _with_nested(features).get(column) or {}
    feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
    return dict(enumerate(feature.get("names", [])))


def _named(value: Any, names: dict[int, str]) -> Any:
    if isinstance(value, list) and names:
        return [_named(item, names) for item in value]
    return names.get(value, "") if names and isinstance(value, int) else value  # -1 is no class


def _found(names: list[str], columns: Columns, where: str) -> dict[str, str]:
    present = {field: x for field, x in columns.items() if not x.optional or has(names, x)}
    return {field: names[locate(names, x, where)] for field, x in present.items()}


def _cells(
    record: dict[str, Any], found: dict[str, str], columns: Columns, where: str
) -> dict[str, Any]:
    cells = {f: _cell(record[x], x, where, columns[f]) for f, x in found.items()}
    return dict.fromkeys(columns) | cells


def _cell(value: Any, name: str, where: str, column: Column) -> str | list[str] | None:
    if column.optional and (value is None or value != value):
        return None
    if isinstance(value, list) and column.several:
        return [_text(item, name, where, nested=False) for item in value or [None]]
    if isinstance(value, list) and column.categorical and not column.nested:
        raise several_labels(where)
    if isinstance(value, list) and not column.has_numbers:
        value = [str(item) if isinstance(item, _Number) else item for item in value]
    return _text(value, name, where, column.nested)


def _in_json(value: Any) -> Any:
    """For what `json` cannot write by itself. A date becomes text."""
    if not isinstance(value, _Number | Decimal):
        return str(value)
    return int(text) if re.fullmatch(r"-?\d{1,300}", text := str(value)) else float(text)


def _text(value: Any, name: str, where: str, nested: bool) -> str:
    if value is None or value != value:  # NaN is how pandas writes a gap
        raise InputError(
            f'{where} has no value for {name!r}: add it, or write "" for an empty text.'
        )
    if is_structured := nested and isinstance(value, list | dict):
        value = json.dumps(value, default=_in_json)
    if isinstance(value, dict) and value:
        raise InputError(
            f"{where}: {name!r} must be a string, not a dict. Name one of its fields as the "
            f"column, such as {name}.{next(iter(value))}."
        )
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
    return Structured(text) if is_structured else text

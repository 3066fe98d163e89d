"""Read texts from the user's files."""

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from seqlab.errors import InputError

Unit = Literal["line", "paragraph", "file"]


class Keys(NamedTuple):
    """What the settings are called in the command at hand, for the messages."""

    path: str
    encoding: str
    field: str


PREDICT = Keys("input", "encoding", "text_field")


def read_texts(
    path: Path,
    encoding: str = "utf-8-sig",
    field: str = "text",
    unit: Unit = "line",
    keys: Keys = PREDICT,
) -> Iterator[str]:
    """One text for each `unit` of a `.txt` file, or each record of a `.jsonl` file."""
    kind = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"There is no file at {path}: check {keys.path}=.")
    if kind not in (".txt", ".jsonl"):
        raise InputError(
            f"{path} is neither .txt (one text a line) nor .jsonl (one record a line): "
            "convert or rename it."
        )
    lines = _lines(path, encoding, keys)
    if kind == ".jsonl":
        for number, line in enumerate(lines, start=1):
            if line.strip():
                yield _text_of(line, field, f"{path}, line {number}", keys)
    elif unit == "paragraph":
        groups = groupby(lines, key=lambda line: bool(line.strip()))
        yield from ("\n".join(group) for filled, group in groups if filled)
    else:
        yield from lines if unit == "line" else ["\n".join(lines)]


def _lines(path: Path, encoding: str, keys: Keys) -> Iterator[str]:
    try:
        # Iterating a file splits at line ends alone; `splitlines` would also split at U+2028.
        with path.open(encoding=encoding) as file:
            for number, line in enumerate(file, start=1):
                if "\0" in line:
                    raise UnicodeError(f"line {number} holds a NUL character")
                yield line.removesuffix("\n")
    except LookupError as error:
        raise InputError(
            f"{keys.encoding}={encoding} is unknown: try utf-8, utf-16 or cp1252."
        ) from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text "
            f"({getattr(error, 'reason', error)}): name its encoding, "
            f"as in {keys.encoding}=cp1252 or {keys.encoding}=utf-16."
        ) from error


def _text_of(line: str, field: str, where: str, keys: Keys) -> str:
    try:
        # A number is a text too, exactly as it was written.
        record = json.loads(line, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{where} is not JSON ({error.msg}): write one whole object a line."
        ) from error
    if not isinstance(record, dict):
        raise InputError(f'{where} is not an object: write {{"{field}": "..."}}.')
    if field not in record:
        raise InputError(
            f"{where} has no {field!r} field, only {list(record)}: name one with {keys.field}=."
        )
    text = record[field]
    if not isinstance(text, str):
        raise InputError(f'{where}: {field!r} must be a string; write "" for an empty text.')
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{where} holds half of an escaped character: mend or remove it."
        ) from error
    return text

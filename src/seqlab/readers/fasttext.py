"""fastText's format: a text on each line, with its labels marked as in `__label__sport`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from seqlab.errors import InputError
from seqlab.readers.base import Column, Columns, Record, RepeatedWarning, Settings, several_labels
from seqlab.readers.texts import read_plain

_MARKED = re.compile(r"(?<!\S)__label__(\S+)\s*")


def read_fasttext(path: Path, columns: Columns, settings: Settings) -> Iterator[Record]:
    """The first column gets the text, and the second the labels."""
    first, *others = columns
    if needed := [name for name in others[1:] if not columns[name].optional]:
        raise InputError(f"{path} has a text and its labels on each line, and no {needed[0]}.")
    blank = RepeatedWarning("is blank, and is skipped")
    for where, cells in read_plain(path, settings, "line"):
        if not (line := cells["text"]).strip():
            blank.add(where)
            continue
        text = _MARKED.sub("", line).strip()
        found = dict.fromkeys(columns) | {first: text}
        if "__label__" in text:  # the model would read the answer in its text
            raise InputError(
                f"{where} has __label__ within a word or without a name: write it as in "
                "__label__sport, with a space on each side."
            )
        if others:
            found[others[0]] = _cell(_MARKED.findall(line), columns[others[0]], where)
        yield Record(where, found)
    blank.tell(settings)


def _cell(names: list[str], column: Column, where: str) -> str:
    if column.listed:
        return json.dumps(names, ensure_ascii=False)
    if len(names) > 1:
        raise several_labels(where)
    return "".join(names)

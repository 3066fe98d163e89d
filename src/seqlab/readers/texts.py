"""Plain text: a record for each line, paragraph or file, and files whose lines are aligned."""

from collections.abc import Iterable, Iterator
from itertools import groupby, zip_longest
from pathlib import Path

from seqlab.errors import InputError
from seqlab.readers.base import (
    Place,
    Record,
    RepeatedWarning,
    Settings,
    Unit,
    check_size,
    line_ends,
    lines,
)


def read_plain(path: Path, settings: Settings, unit: Unit) -> Iterator[Record]:
    numbered = enumerate((line.removesuffix("\n") for line in lines(path, settings)), start=1)
    if unit == "line":
        yield from _read_lines(path, settings)
    elif unit == "file":
        yield Record(Place.of(str(path), 0), _joined(path, numbered, 0).fields)
    else:
        groups = groupby(numbered, key=lambda pair: bool(pair[1].strip()))
        paragraphs = (group for filled, group in groups if filled)
        yield from (_joined(path, group, row) for row, group in enumerate(paragraphs))


def _read_lines(path: Path, settings: Settings) -> Iterator[Record]:
    """The lines that `wc -l` counts, which is how files are aligned."""
    has_line_feeds = any(end != "\r" for end in line_ends(path, settings))
    strays = RepeatedWarning("has a carriage return within it, and is read as one text")
    for row, line in enumerate(lines(path, settings, "\n" if has_line_feeds else None)):
        where, text = Place.of(f"{path}, line {row + 1}", row), line.removesuffix("\n")
        if "\n" in text:
            strays.add(where)
        yield Record(where, {"text": text})
    strays.tell(settings)


def _joined(path: Path, numbered: Iterable[tuple[int, str]], row: int) -> Record:
    parts, size, where = [], -1, ""
    for number, line in numbered:
        where, size = where or f"{path}, line {number}", size + len(line) + 1
        check_size(size, where)
        parts.append(line)
    return Record(Place.of(where, row), {"text": "\n".join(parts)})


def read_aligned(source: Path, answers: Path, field: str, settings: Settings) -> Iterator[Record]:
    """Line n of `answers` is the `field` of line n of `source`."""
    sides = (read_plain(path, settings, settings.unit or "line") for path in (source, answers))
    blank = RepeatedWarning("is skipped, since it is empty and has no text in the other file")
    for text, answer in zip_longest(*sides):
        both = [x for x in (text, answer) if x and x.fields["text"].strip()]
        if not both:
            blank.add((text or answer).where)
            continue
        if text is None or answer is None:
            shorter = source if text is None else answers
            raise InputError(f"{both[0].where} has no partner, since {shorter} ends before it.")
        if len(both) == 1:
            empty = answer if both[0] is text else text
            raise InputError(
                f"{empty.where} is empty, and its partner is not: fill or remove both."
            )
        yield Record(answer.where, {"text": text.fields["text"], field: answer.fields["text"]})
    blank.tell(settings)


def read_aligned_with_several(
    source: Path, answers: list[Path], field: str, settings: Settings
) -> Iterator[Record]:
    """Each of the files `answers` has one right answer for each line of `source`."""
    for records in zip(*(read_aligned(source, x, field, settings) for x in answers), strict=True):
        where, cells = records[0]
        yield Record(where, cells | {field: [record.fields[field] for record in records]})

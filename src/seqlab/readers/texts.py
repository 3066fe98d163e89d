"""Plain text: a record for each line, paragraph or file, and files whose lines are aligned."""

from collections.abc import Iterable, Iterator
from itertools import groupby, zip_longest
from pathlib import Path

from seqlab.errors import InputError
from seqlab.readers.base import Record, Settings, Unit, check_size, lines


def read_plain(path: Path, settings: Settings, unit: Unit) -> Iterator[Record]:
    numbered = enumerate((line.removesuffix("\n") for line in lines(path, settings)), start=1)
    if unit == "line":
        yield from (Record(f"{path}, line {number}", {"text": line}) for number, line in numbered)
    elif unit == "file":
        yield Record(str(path), _joined(path, numbered).fields)
    else:
        groups = groupby(numbered, key=lambda pair: bool(pair[1].strip()))
        yield from (_joined(path, group) for filled, group in groups if filled)


def _joined(path: Path, numbered: Iterable[tuple[int, str]]) -> Record:
    parts, size, where = [], -1, ""
    for number, line in numbered:
        where, size = where or f"{path}, line {number}", size + len(line) + 1
        check_size(size, where)
        parts.append(line)
    return Record(where, {"text": "\n".join(parts)})


def read_aligned(source: Path, answers: Path, field: str, settings: Settings) -> Iterator[Record]:
    """Line n of `answers` is the `field` of line n of `source`."""
    sides = (read_plain(path, settings, settings.unit or "line") for path in (source, answers))
    for text, answer in zip_longest(*sides):
        both = [x for x in (text, answer) if x and x.fields["text"].strip()]
        if not both:
            continue  # empty on both sides, or at the end of one
        if text is None or answer is None:
            shorter = source if text is None else answers
            raise InputError(f"{both[0].where} has no partner, since {shorter} ends before it.")
        if len(both) == 1:
            empty = answer if both[0] is text else text
            raise InputError(
                f"{empty.where} is empty, and its partner is not: fill or remove both."
            )
        yield Record(answer.where, {"text": text.fields["text"], field: answer.fields["text"]})

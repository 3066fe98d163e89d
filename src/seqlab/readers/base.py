"""What all formats share: the settings, a file's lines, and how a column is found by its name."""

import gzip
import json
import logging
import re
import unicodedata
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from seqlab.errors import InputError, brief

log = logging.getLogger(__name__)

MAX_RECORD = 20_000_000  # characters; War and Peace has about three million
MOST_WORDS = 32_768  # of a sentence that is given word by word

Format = Literal["csv", "tsv", "jsonl", "json", "parquet", "txt", "conll", "conllu", "fasttext"]
ExtraCells = Literal["join", "drop"]
Unit = Literal["line", "paragraph", "file"]
_DAMAGED = gzip.BadGzipFile, EOFError, zlib.error
_NOT_TEXT = re.compile("[\udc80-\udcff]")


class Column(NamedTuple):
    names: Sequence[str]  # the first of these that the file has
    setting: str  # which names it, for the messages
    categorical: bool = False  # holds class names: never empty, and white space does not count
    nested: bool = False  # may hold lists and objects, which are read as JSON text
    several: bool = False  # may hold a list of texts, which is read as a list
    listed: bool = False  # holds a list in each row, which may be empty
    optional: bool = False  # where it is missing, its cell is None, and no error
    has_numbers: bool = False  # in a nested list, 1.50 is a number, and not the word "1.50"
    parts: Sequence[str] = ()  # in place of `names`: columns whose cells make up one list
    whole_row: bool = False  # its cell is the JSON of all columns, if the format names them


Columns = Mapping[str, Column]  # by the task's field; plain text goes to the first


class Place(str):
    """A file and a line, as a message names them."""

    row: int  # in its file, from 0. A blank row counts, and a header does not.

    @classmethod
    def of(cls, text: str, row: int) -> "Place":
        place = cls(text)
        place.row = row
        return place


class Structured(str):
    """The JSON of a cell that the file has as a list or an object, and not as a text."""


class Record(NamedTuple):
    where: Place
    fields: dict[str, Any]  # strings, and lists of them where a column may hold `several`


@dataclass
class Settings:
    encoding: str = "utf-8"
    format: Format | None = None  # by default, the file's extension
    unit: Unit | None = None  # of plain text; by default a file's line, or a folder's file
    delimiter: str | None = None  # by default, the one that the header has
    quoting: bool | None = None  # whether quotes enclose cells; by default, in all but some TSV
    header: Sequence[str] | None = None  # the columns of a table that does not name them
    section: str = ""  # where the command at hand keeps these settings, as in "data."
    quiet: bool = False
    _told: list[tuple[int, str]] = field(default_factory=list)  # also if quiet
    extra_cells: ExtraCells | None = None  # those beyond a table's last named column

    def tell(self, message: str) -> None:
        self.log(logging.WARNING, message)

    def note(self, message: str) -> None:
        """As `tell`, for what is usual in the file's format."""
        self.log(logging.INFO, message)

    def log(self, level: int, message: str) -> None:
        """Once, though a file is read several times."""
        if (level, message) not in self._told:
            self._told.append((level, message))
            if not self.quiet:
                log.log(level, message)

    @property
    def messages(self) -> list[tuple[int, str]]:
        """All so far, with their levels."""
        return self._told

    def silent(self) -> "Settings":
        """A copy that logs nothing, and has no messages yet."""
        return replace(self, quiet=True, _told=[])

    def given_delimiter(self) -> str | None:
        given = {"tab": "\t", "\\t": "\t"}.get(self.delimiter or "", self.delimiter)
        if given is not None and len(given) != 1:
            raise InputError(f"{self.section}delimiter is one character or tab, not {given!r}.")
        return given


class RepeatedWarning:
    """Counts the places in a file that have something in common, for one message at its end."""

    def __init__(self, what: str) -> None:
        self.what, self.count, self.first = what, 0, ""

    def add(self, where: str) -> None:
        self.count, self.first = self.count + 1, self.first or where

    def tell(self, settings: Settings) -> None:
        if self.count:
            others = f" The same holds in {self.count - 1} more places." if self.count > 1 else ""
            settings.tell(f"{self.first} {self.what}.{others}")


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _open(path: Path, **options: Any) -> IO[str]:
    return gzip.open(path, "rt", **options) if is_compressed(path) else path.open(**options)


def line_ends(path: Path, settings: Settings) -> list[str]:
    """Those at the start of the file. Only old Mac programs end lines with a carriage return."""
    try:
        with _open(path, encoding=settings.encoding, errors="replace", newline="") as file:
            return re.findall(r"\r{0,2}\n|\r", file.read(2**18))
    except (LookupError, UnicodeError, *_DAMAGED):  # which `lines` reports
        return []


def lines(
    path: Path, settings: Settings, stray_return: str | None = None, any_length: bool = False
) -> Iterator[str]:
    """With their ends, as "\\n". Unlike `splitlines`, this does not split at U+2028.

    With `stray_return`, a carriage return within a line does not end it, and becomes that string.
    With `any_length`, a very long line comes in several parts, and is not refused.
    """
    newline = None if stray_return is None else "\n"
    encoding, key, number = settings.encoding, f"{settings.section}encoding", 1
    try:
        # Bad bytes are let in, and caught below: the decoder reads ahead, and knows no lines.
        with _open(path, encoding=encoding, errors="surrogateescape", newline=newline) as file:
            while line := file.readline(MAX_RECORD + 2):
                check_size(0 if any_length else len(line) - 1, f"{path}, line {number}")
                if "\0" in line:
                    raise InputError(
                        f"{path}, line {number} holds a NUL character: remove it or, if the file "
                        f"is UTF-16, set {key}=utf-16."
                    )
                if _NOT_TEXT.search(line):
                    raise UnicodeError
                if stray_return is not None and "\r" in line:
                    line = line.rstrip("\r\n").replace("\r", stray_return) + "\n"
                if line := line.removeprefix("\ufeff"):  # a byte-order mark
                    yield line
                number += 1
    except _DAMAGED as error:
        raise InputError(
            f"{path} is not a whole gzip file ({brief(error)}): copy it again or, if it is not "
            "compressed, take .gz off its name."
        ) from error
    except LookupError as error:
        raise InputError(f"{key}={encoding} is unknown: try utf-8, utf-16 or cp1252.") from error
    except UnicodeError as error:
        place = "at or after " if error.args else ""
        raise InputError(
            f"{path}, {place}line {number} is not {encoding} text: name the file's encoding, "
            f"as in {key}=cp1252 or {key}=utf-16."
        ) from error


def check_size(characters: int, where: str) -> None:
    if characters > MAX_RECORD:
        raise InputError(
            f"{where} starts a record of over {MAX_RECORD:,} characters, which is the limit: "
            "divide it, or look for a quote that is never closed."
        )


def as_one_list(cells: Sequence[Any]) -> str:
    """A row's cells in several columns as one JSON list, without the empty cells at its end."""
    filled = [number for number, cell in enumerate(cells, 1) if cell not in (None, "")]
    return json.dumps(cells[: max(filled, default=0)])


def several_labels(where: str) -> InputError:
    return InputError(
        f"{where} has a list of labels, and this task takes one for each row: keep one, or "
        "choose a task= that takes several."
    )


def tidy(text: str) -> str:
    """With composed accents, and one space between words."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def plain(name: str) -> str:
    """Normalise a column's name, so that "Review Text " matches "review_text"."""
    folded = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"[\s_-]+", "_", folded)


def has(names: Sequence[str], column: Column) -> bool:
    return bool({*map(plain, names)} & {*map(plain, column.names)})


def locate(names: Sequence[str], column: Column, where: str) -> int:
    for wanted in column.names:
        places = [i for i, name in enumerate(names) if name == wanted]
        places = places or [i for i, name in enumerate(names) if plain(name) == plain(wanted)]
        if len(places) > 1:
            raise InputError(
                f"{where} has {len(places)} columns called {wanted!r}: rename one, or spell the "
                f"right one exactly in {column.setting}=."
            )
        if places:
            return places[0]
    raise InputError(
        f"{where} has no {column.names[0]!r} column, only {list(names)!r:.200}: "
        f"name one with {column.setting}=."
    )

"""CSV and TSV, as spreadsheets and people save them. Every cell stays text."""

import csv
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from seqlab.errors import InputError
from seqlab.readers import base
from seqlab.readers.base import (
    Columns,
    Place,
    Record,
    RepeatedWarning,
    Settings,
    check_size,
    has,
    line_ends,
    lines,
    locate,
    plain,
)

DELIMITERS = ",;\t|"
ONE_COLUMN = "\0"  # which no line holds, so that a comma in the only column is text
HEADER_WITHIN = 30  # lines
_RETURN = "\udc8d"  # which no line holds either, and which `csv` does not take for a row's end


@dataclass(frozen=True)
class Layout:
    names: list[str]
    delimiter: str
    start: int  # lines above the header
    spaced: bool = False  # written as "a, b"
    quoting: bool | None = None  # None until it is known


def read_table(path: Path, columns: Columns, settings: Settings, tabs: bool) -> Iterator[Record]:
    csv.field_size_limit(base.MAX_RECORD + 2)
    layout = _find_layout(path, columns, settings, "\t" + DELIMITERS if tabs else DELIMITERS)
    if layout is None:
        return
    where = f"{path}, line {layout.start + 1}" if settings.header is None else str(path)
    present = {field: x for field, x in columns.items() if has(layout.names, x) or not x.optional}
    places = {field: locate(layout.names, column, where) for field, column in present.items()}
    if settings.quoting is not None:
        layout = replace(layout, quoting=settings.quoting)
    elif layout.quoting is None and (tabs or layout.delimiter == "\t"):
        layout = _settle_quoting(path, layout, settings)
    whole = [field for field, column in columns.items() if column.whole_row]
    for place, cells in _rows(path, layout, settings):
        found = {field: cells[i] for field, i in places.items()}
        for field in whole:
            pairs = zip(map(str.strip, layout.names), cells, strict=False)
            found[field] = json.dumps({name: cell for name, cell in pairs if name})
        yield Record(place, dict.fromkeys(columns) | found)


def _lines(path: Path, settings: Settings) -> Iterator[str]:
    """A carriage return alone ends a row only if one ends the first line."""
    return lines(path, settings, None if line_ends(path, settings)[:1] == ["\r"] else _RETURN)


def _find_layout(path: Path, columns: Columns, settings: Settings, usual: str) -> Layout | None:
    """The header is the first row that names the most of the wanted columns; it shows the rest."""
    head = list(islice(_lines(path, settings), HEADER_WITHIN))
    filled = [i for i, line in enumerate(head) if line.strip(f'{DELIMITERS}" \n')]
    if not filled:
        return None
    given = settings.given_delimiter()

    def cells(start: int, delimiter: str) -> list[str]:
        first = next(csv.reader(head[start:], delimiter=delimiter, skipinitialspace=True))
        return [cell.replace(_RETURN, "\n") for cell in first]

    if (names := settings.header) is not None:
        fitting = [x for x in dict.fromkeys(usual) if len(cells(filled[0], x)) == len(names)]
        if usual[0] == "\t" and "\t" in fitting:  # as the file's name says
            fitting = ["\t"]
        if given is None and len(fitting) > 1 and len(names) > 1:
            raise InputError(
                f"{path} could be divided at any of {fitting}: set {settings.section}delimiter=."
            )
        found = ONE_COLUMN if len(names) == 1 else [*fitting, usual[0]][0]
        return Layout(list(names), given or found, 0)

    def merit(layout: Layout) -> tuple[int, bool, int, int]:
        named = sum(has(layout.names, column) for column in columns.values())
        # Or it may be a title, or a text in a list, that happens to hold a column's name.
        rows = filter(any, csv.reader(head[layout.start :], delimiter=layout.delimiter))
        heads_a_table = named > 0 and all(len(row) > 1 for row in islice(rows, 3))
        return named, heads_a_table, -layout.start, len(layout.names)

    layouts = (Layout(cells(i, x), x, i) for i in filled for x in given or usual)
    layout = max(layouts, key=merit)
    if not merit(layout)[0]:
        column = next(iter(columns.values()))
        raise InputError(
            f"{path} has no header with a {column.names[0]!r} column; line {layout.start + 1} has "
            f"{layout.names!r:.200}. Name one with {column.setting}=, or, if the file has no "
            f"header, list its columns, as in {settings.section}header=[{','.join(columns)}]."
        )
    if filled[0] < layout.start:
        settings.tell(
            f"{path}: the header is in line {layout.start + 1}; what is above is skipped."
        )
    if head[layout.start].startswith('"'):
        layout = replace(layout, quoting=True)
    if len(layout.names) == 1:
        return replace(layout, delimiter=given or ONE_COLUMN)
    return replace(layout, spaced=f"{layout.delimiter} " in head[layout.start])


def _settle_quoting(path: Path, layout: Layout, settings: Settings) -> Layout:
    """A spreadsheet's TSV has quoted cells. In a corpus, a quote is a character like any other."""
    quoted, bare = layout, replace(layout, quoting=False)
    outcomes = []
    for option in quoted, bare:
        count, whole = 0, False
        with suppress(InputError):
            for _ in _rows(path, option, settings.silent()):
                count += 1
            whole = True
        outcomes.append((whole, count))
    if all(whole for whole, _ in outcomes) and outcomes[0] != outcomes[1]:
        raise InputError(
            f"{path} has {outcomes[0][1]} rows if its quotes enclose cells, and {outcomes[1][1]} "
            f"if they are text: set {settings.section}quoting=true or false."
        )
    return quoted if outcomes[0] >= outcomes[1] else bare


def _rows(path: Path, layout: Layout, settings: Settings) -> Iterator[tuple[Place, list[str]]]:
    """Each row with the line in which it starts, less the header and empty rows."""
    named = max((i + 1 for i, name in enumerate(layout.names) if name.strip()), default=0)
    header = [plain(name) for name in layout.names[:named]]
    rows = _parse(path, islice(_lines(path, settings), layout.start, None), layout, settings)
    blank = RepeatedWarning("is a blank row, and is skipped")
    handled = "joined to the last named one" if settings.extra_cells == "join" else "dropped"
    extra = RepeatedWarning(f"has cells beyond the named columns, which are {handled}")
    for row, (number, cells) in enumerate(islice(rows, settings.header is None, None)):
        place = Place.of(f"{path}, line {number}", row)
        if not any(map(str.strip, cells)) and (cells, named) != ([""], 1):  # "" is an empty text
            blank.add(place)
            continue
        if len(cells) < named or any(map(str.strip, cells[named:])):
            cells = _without_extra(cells, named, place, layout.delimiter, settings)
            extra.add(place)
        pairs = zip(cells, header, strict=False)
        if named > 1 and all(len(x) < 200 and plain(x) == name for x, name in pairs):
            settings.tell(f"{path}, line {number} repeats the header, and is skipped.")
        else:
            yield place, cells
    blank.tell(settings)
    extra.tell(settings)


def _without_extra(
    cells: list[str], named: int, where: str, delimiter: str, settings: Settings
) -> list[str]:
    """A spreadsheet spreads a text over several cells if its delimiters were not quoted."""
    if len(cells) < named or settings.extra_cells is None:
        message = (
            f"{where} has {len(cells)} cells for {named} named columns: fix the row, and quote a "
            f"text that holds {delimiter!r} or a line break."
        )
        if len(cells) > named:
            setting = f"{settings.section}extra_cells"
            message += (
                f" {setting}=join adds the others to the last column, and drop leaves them out."
            )
        raise InputError(message)
    filled = max(i + 1 for i, cell in enumerate(cells) if cell.strip())
    end = filled if settings.extra_cells == "join" else named
    return [*cells[: named - 1], delimiter.join(cells[named - 1 : end])]


def _parse(
    path: Path, source: Iterable[str], layout: Layout, settings: Settings
) -> Iterator[tuple[int, list[str]]]:
    number, size = layout.start + 1, 0

    def measured() -> Iterator[str]:
        nonlocal size
        for line in source:
            size += len(line)
            check_size(size - 1, f"{path}, line {number}")
            yield line

    reader = csv.reader(
        measured(),
        delimiter=layout.delimiter,
        quoting=csv.QUOTE_NONE if layout.quoting is False else csv.QUOTE_MINIMAL,
        skipinitialspace=layout.spaced,
        strict=True,
    )
    try:
        for cells in reader:
            yield number, [cell.replace(_RETURN, "\n") for cell in cells]
            number, size = layout.start + reader.line_num + 1, 0
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number} has a quote that is not closed at its cell's end: double the "
            "quotes inside a quoted cell or, if no cell is quoted, set "
            f"{settings.section}quoting=false."
        ) from error

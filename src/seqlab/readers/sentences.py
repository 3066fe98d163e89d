"""CoNLL and CoNLL-U: a word on each line, and a blank line after each sentence."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path

from seqlab.errors import InputError, brief
from seqlab.readers.base import (
    MOST_WORDS,
    Column,
    Columns,
    Place,
    Record,
    RepeatedWarning,
    Settings,
    has,
    lines,
    locate,
)

CONLLU = "id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"
Block = list[tuple[int, str]]  # a sentence's lines, with their numbers


def read_conll(path: Path, columns: Columns, settings: Settings) -> Iterator[Record]:
    """By default, the first column is read and then the last."""
    row, width, markers = 0, len(settings.header or ()), 0
    comments = RepeatedWarning("is a comment, and is skipped")
    for block in _blocks(path, settings):
        table: list[list[str]] = []
        for number, line in block:
            where, cells = f"{path}, line {number}", _cells_of(line, width, settings)
            if cells[0] == "-DOCSTART-":
                markers += 1
            elif not table and _is_comment(line.lstrip(" \t"), cells, width):
                comments.add(where)
            elif len(cells) != (width := width or len(cells)):
                raise InputError(
                    f"{where} has {len(cells)} columns, and the file has {width}: fix the line. "
                    "If a word holds a space, put tabs between the columns."
                )
            else:
                table.append(cells)
        if table:
            place = Place.of(f"{path}, line {block[-len(table)][0]}", row)
            defaults = [0, width - 1] if width > 1 else [0]
            places = _places(columns, settings.header or [""] * width, defaults, place)
            yield _record(place, table, places, columns)
            row += 1
    comments.tell(settings)
    if markers:
        settings.note(f"{path}: {markers} -DOCSTART- lines are skipped.")


def read_conllu(path: Path, columns: Columns, settings: Settings) -> Iterator[Record]:
    """By default, FORM is read and then UPOS. A word is a line whose ID is a whole number."""
    import conllu

    places = _places(columns, CONLLU, [CONLLU.index("form"), CONLLU.index("upos")], str(path))
    as_written = dict.fromkeys(CONLLU[1:], lambda line, i: line[i])
    row, others = 0, 0
    for block in _blocks(path, settings):
        where = Place.of(f"{path}, line {block[0][0]}", row)
        try:
            text = "\n".join(line.lstrip(" \t") for _, line in block)
            tokens = conllu.parse_token_and_metadata(text, field_parsers=as_written)
        except conllu.exceptions.ParseException as error:
            raise InputError(
                f"{where} starts a sentence that is not CoNLL-U ({brief(error)}): fix it."
            ) from error
        table = [[str(x) for x in token.values()] for token in tokens if type(token["id"]) is int]
        if short := [cells for cells in table if len(cells) < len(CONLLU)]:
            raise InputError(
                f"{where} starts a sentence whose word {short[0][0]} has {len(short[0])} columns, "
                f"and CoNLL-U has {len(CONLLU)}: fix it, or set {settings.section}format=conll."
            )
        others += len(tokens) - len(table)
        if table:
            unfilled = {x for x, i in places.items() if all(cells[i] == "_" for cells in table)}
            kept = {x: i for x, i in places.items() if not (columns[x].optional and x in unfilled)}
            yield _record(where, table, kept, columns)
            row += 1
    if others:
        settings.note(f"{path}: {others} multi-word tokens and empty nodes are skipped.")


def _blocks(path: Path, settings: Settings) -> Iterator[Block]:
    numbered = enumerate((line.rstrip(" \t\n") for line in lines(path, settings)), start=1)
    for filled, group in groupby(numbered, key=lambda pair: bool(pair[1].strip())):
        if filled and len(block := list(islice(group, MOST_WORDS + 1))) > MOST_WORDS:
            raise InputError(
                f"{path}, line {block[0][0]} starts a sentence of over {MOST_WORDS:,} words, which "
                "is the limit: put a blank line after each sentence."
            )
        if filled:
            yield block


def _cells_of(line: str, width: int, settings: Settings) -> list[str]:
    """Not `split()`, since a no-break space may be part of a word.

    Between tabs, a space is a word where the row would otherwise lack a column.
    """
    delimiter = settings.given_delimiter() or ("\t" if "\t" in line.lstrip("\t") else " ")
    cells = [cell.strip(" \t") or cell for cell in line.split(delimiter) if cell]
    filled = [cell for cell in cells if cell.strip(" \t")]
    return filled if len(filled) == width else cells


def _is_comment(line: str, cells: list[str], width: int) -> bool:
    """A sentence may well start with the word "#", or with a hashtag."""
    if not line.startswith("#"):
        return False
    return bool(re.match(r"# (id \S|[\w.]+ = )", line)) or (width > 0 and len(cells) != width)


def _places(
    columns: Columns, names: Sequence[str], defaults: list[int], where: str
) -> dict[str, int]:
    """A column is named, or numbered from 1. One whose setting is untouched takes a default."""
    places = {}
    for order, (field, column) in enumerate(columns.items()):
        wanted = column.names[0]
        if has(names, column):
            places[field] = locate(names, column, where)
        elif wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            places[field] = int(wanted) - 1
        elif field in column.names and order < len(defaults) and (order == 0 or column.listed):
            places[field] = defaults[order]
        elif not column.optional:
            choices = f", or to one of {', '.join(names)}" if any(names) else ""
            raise InputError(
                f"{where} has no {wanted!r} column: set {column.setting}= to a number from 1 to "
                f"{len(names)}{choices}."
            )
    return places


def _record(
    where: Place, table: list[list[str]], places: dict[str, int], columns: Columns
) -> Record:
    def cell(values: list[str], column: Column) -> str:
        return json.dumps(values, ensure_ascii=False) if column.nested else " ".join(values)

    found = {x: cell([cells[i] for cells in table], columns[x]) for x, i in places.items()}
    return Record(where, dict.fromkeys(columns) | found)

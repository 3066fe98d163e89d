"""A row's choices, and which of them is right."""

import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from string import ascii_uppercase
from typing import Any, Literal, get_args

from seqlab.data.fields import ClassNames, Field, RowError, Text
from seqlab.data.labels import as_whole_number
from seqlab.data.lists import written_value

log = logging.getLogger(__name__)

MOST_CHOICES = 1000  # of a row, which are all scored in one batch
LabelFormat = Literal["name", "number", "number_from_1", "text", "letter"]
Rows = Iterable[Mapping[str, Any]]
TRUTH = {"true": "yes", "false": "no"}


@dataclass(frozen=True)
class Choices(Text):
    """A list of texts, or of {"text", "label"} with their names, or those two as lists.

    Data without such a column has data.label_names as the choices of each row.
    """

    may_lack: bool = field(default=True, kw_only=True)
    usual: tuple[str, ...] = ()

    nested = True

    def parse(self, cell: Any) -> Any:
        if cell is None and self.may_lack:
            return {"text": [*self.usual], "label": []}
        found = written_value(cell)
        if isinstance(found, list) and found and all(isinstance(x, Mapping) for x in found):
            found = {key: [x[key] for x in found if key in x] for key in ("text", "label")}
        named: Any = found if isinstance(found, Mapping) else {"text": found}
        texts = named.get("text")
        is_list = isinstance(texts, list) and all(isinstance(x, str | int | float) for x in texts)
        if not (is_list and texts and all(str(x).strip() for x in texts)):
            raise ValueError('a list of choices is needed, none of them empty, as ["yes", "no"]')
        if len(texts) > MOST_CHOICES:
            raise ValueError(f"its {len(texts):,} choices are over the limit of {MOST_CHOICES:,}")
        return {"text": [*map(str, texts)], "label": [*map(str, named.get("label") or [])]}

    def for_split(self, rows: Rows, names: ClassNames) -> "Choices":
        if next(iter(rows))["choices"]["text"] or self.usual:
            return self
        if not names[0]:
            raise RowError(
                "has no choices: name their column with data.choices_column=, as in [A,B,C,D] for "
                "several, or list those of all rows with data.label_names="
            )
        return replace(self, usual=tuple(map(str, names[0])))

    def parse_in_row(self, value: Any, row: Mapping[str, Any]) -> list[str]:
        """Drops the names. Only `RightChoice` reads them, and it is parsed before this field."""
        return list(value["text"])

    def learn(self, values: Iterable[Any]) -> list[str] | None:
        """For new inputs."""
        return list(self.usual) or None

    def as_text(self, value: list[str]) -> str:
        return json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class RightChoice(Field):
    """In one format for a whole split: the one that is given, or else the one that fits."""

    given: LabelFormat | None = None
    found: LabelFormat | None = None
    names: ClassNames = field(default_factory=lambda: ((), {}))

    def parse(self, cell: Any) -> str:
        if not isinstance(cell, str | int | float) or cell == "":
            raise ValueError("the right choice is needed")
        return str(cell).strip()

    def for_split(self, rows: Rows, names: ClassNames) -> "RightChoice":
        own = replace(self, names=names)
        formats = [self.given] if self.given else get_args(LabelFormat)
        fitting: dict[Any, list[int]] = {name: [] for name in formats}  # each row's position
        for number, row in enumerate(rows):
            positions = own.positions(row["label"], row["choices"])
            if not fitting.keys() & positions:
                raise RowError(_misfit(row, [*fitting] if number or self.given else []), number)
            fitting = {name: x for name, x in fitting.items() if name in positions}
            for name, earlier in fitting.items():
                earlier.append(positions[name])
        return replace(own, found=self._among(fitting))

    def _among(self, fitting: dict[Any, list[int]]) -> Any:
        """The choices' own names come first, and then the format that train has."""
        if known := [name for name in ("name", self.found) if name in fitting]:
            return known[0]
        if {"number", "number_from_1"} <= fitting.keys():
            del fitting["number_from_1"]
            log.warning(
                "No label is 0, and they are read as counting from 0. If they count from 1, set "
                "task.label_format=number_from_1."
            )
        (first, positions), *others = fitting.items()
        for other, own in others:
            if differing := [i for i, x in enumerate(positions) if x != own[i]]:
                raise RowError(
                    f"has a label that names one choice as a {first} and another as a {other}, and "
                    f"both fit all rows: set task.label_format={first} or {other}",
                    differing[0],
                )
        return first

    def positions(self, label: str, choices: Mapping[str, list[str]]) -> dict[str, int]:
        """Of the choice that the label stands for, in each format that it fits."""
        names, codes = self.names
        texts = [str(x).strip() for x in choices["text"] or names]
        label = {code.lower(): x for code, x in codes.items()}.get(
            as_whole_number(label).lower(), label
        )
        spellings = {
            "name": choices["label"] or [*map(str, names)],
            "number": [*map(str, range(len(texts)))],
            "number_from_1": [*map(str, range(1, len(texts) + 1))],
            "text": texts,
            "letter": [*ascii_uppercase],
        }
        found = {name: _position(label, x[: len(texts)]) for name, x in spellings.items()}
        return {name: position for name, position in found.items() if position is not None}

    def parse_in_row(self, value: str, row: Mapping[str, Any]) -> Any:
        if "choices" not in row or self.found is None:
            return value
        return self.positions(value, row["choices"])[self.found]


def _position(label: str, spellings: list[str]) -> int | None:
    """A spreadsheet writes 2 as 2.0, and JSON writes yes as true."""
    if label in spellings:
        return spellings.index(label)
    if (word := label.lower()) in TRUTH:
        return next((i for i, x in enumerate(spellings) if x.lower() in (word, TRUTH[word])), None)
    return spellings.index(whole) if (whole := as_whole_number(label)) in spellings else None


def _misfit(row: Mapping[str, Any], formats: list[str]) -> str:
    wanted = " or ".join(formats) or "name, number, text or letter"
    return (
        f"has the right choice {row['label']!r}, which is no {wanted} of one of its choices, and "
        "all labels of a file need one format: fix the row"
    )

"""A row's choices, and which of them is right."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from seqlab.data.fields import Field, Text
from seqlab.data.labels import as_whole_number
from seqlab.data.lists import written_value


@dataclass(frozen=True)
class Choices(Text):
    """A list of texts or, as the hub has ARC, {"text": [...], "label": [...]} with their names."""

    nested = True

    def parse(self, cell: Any) -> Any:
        found = written_value(cell)
        named: Any = found if isinstance(found, Mapping) else {"text": found}
        texts = named.get("text")
        is_list = isinstance(texts, list) and all(isinstance(x, str | int | float) for x in texts)
        if not (is_list and texts and all(str(x).strip() for x in texts)):
            raise ValueError('a list of choices is needed, none of them empty, as ["yes", "no"]')
        return {"text": [*map(str, texts)], "label": [*map(str, named.get("label", []))]}

    def parse_in_row(self, value: Any, row: Mapping[str, Any]) -> list[str]:
        """Drops the names. Only `RightChoice` reads them, and it is parsed before this field."""
        return list(value["text"])

    def as_text(self, value: list[str]) -> str:
        return json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class RightChoice(Field):
    """The choice's name, its number from 0, its text, or its letter: the first that fits."""

    def parse(self, cell: Any) -> str:
        if not isinstance(cell, str | int | float) or cell == "":
            raise ValueError("the right choice is needed")
        return str(cell).strip()

    def parse_in_row(self, value: str, row: Mapping[str, Any]) -> Any:
        if "choices" not in row:
            return value
        texts, names = row["choices"]["text"], row["choices"]["label"]
        if value in names[: len(texts)]:
            return names.index(value)
        if (number := as_whole_number(value)).lstrip("-").isdecimal():
            if int(number) in range(len(texts)):
                return int(number)
        else:
            for known in texts, [*ascii_uppercase[: len(texts)]]:
                if value in known:
                    return known.index(value)
        raise ValueError(
            f"has the right choice {value!r}, and its choices are 0 to {len(texts) - 1}"
        )

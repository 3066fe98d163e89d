"""A task's template for its prompts, in which {NAME} stands for the row's column of that name."""

import re
from collections.abc import Mapping
from typing import Any

from seqlab.data.batch import Example, Row
from seqlab.data.examples import TYPES
from seqlab.data.fields import Text
from seqlab.data.schema import Fields, examples_of
from seqlab.errors import InputError

TEMPLATE = "Question: {text}\nAnswer:"  # lm-evaluation-harness's
# {{NAME}} is the text {NAME}. Braces around anything but a name, as in JSON, are text as they are.
_PLACEHOLDER = re.compile(r"\{(\{\w[\w .-]*\})\}|\{(\w[\w .-]*)\}")


def with_placeholders(fields: Fields, template: str) -> Fields:
    """With a text for each placeholder. The field "text" is read only if it is one of them."""
    names = [name for _, name in _PLACEHOLDER.findall(template) if name]
    if not names:
        raise InputError("task.template has no place for the question: add {text} to it.")
    for name in names:
        if (field := fields.get(name)) and (field.role != "input" or field.nested):
            raise InputError(f"task.template cannot show {{{name}}}, which is no input text.")
    kept = {name: field for name, field in fields.items() if name != "text" or name in names}
    return kept | {name: Text() for name in names if name not in fields}


def rows_for_shots(settings: Mapping[str, Any]) -> int:
    """One more than `shots`: a row that is itself among them gets the others as its shots."""
    return settings["shots"] + 1 if settings.get("shots") else 0


def filled(template: str, row: Mapping[str, Any]) -> str:
    """In one pass, so that a cell which spells a placeholder stays as it is."""

    def cell(found: re.Match[str]) -> str:
        if not (found[1] or found[2] in row):
            raise ValueError(f"has no {found[2]} for task.template")
        return found[1] or str(row[found[2]])

    return _PLACEHOLDER.sub(cell, template)


def examples_with_placeholders(fields: Fields, rows: list[Row]) -> list[Example]:
    """Their texts also show the columns that `with_placeholders` has added."""
    known = *fields, *(f"{name}_all" for name in fields), *TYPES, "row"
    added = {name: Text() for name in rows[0] if name not in known}
    return examples_of(added | dict(fields), rows)

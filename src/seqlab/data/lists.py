"""A cell that holds a list or an object, in any of the ways in which files hold one."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_ITEM = re.compile(rf"{_STRING}|(?:-?\d+(?:\.\d*)?|True|False)(?=[\s,\]])")
_PRINTED = re.compile(rf"\[\s*(?:(?:{_ITEM.pattern})(?:\s*,\s*|\s*))*+\]")


def written_value(cell: Any) -> Any:
    """A list or an object that is written out: by JSON, by pandas as ['a', 'b'], by NumPy as [1 2].

    Any other cell stays as it is.
    """
    if not (isinstance(cell, str) and (text := cell.strip()).startswith(("[", "{"))):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if _PRINTED.fullmatch(text):  # in which Python would join 'a' 'b' into one text
            return [ast.literal_eval(item) for item in _ITEM.findall(text)]
        return json.loads(json.dumps(ast.literal_eval(text)))
    return cell


def written_texts(cell: Any) -> list[str] | None:
    """The cell's list of texts, or None if it holds anything else."""
    found = written_value(cell)
    return found if isinstance(found, list) and all(isinstance(x, str) for x in found) else None


def as_list(cell: Any, separator: str | None) -> Any:
    """Any other text is divided at `separator` or, without one, is the only item."""
    if isinstance(found := written_value(cell), list | None):
        return found
    if not isinstance(cell, str):
        return [cell]
    return [
        item.strip() for item in (cell.split(separator) if separator else [cell]) if item.strip()
    ]

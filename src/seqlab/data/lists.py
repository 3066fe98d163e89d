"""A cell that holds a list, in any of the ways in which files hold one."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_ITEM = re.compile(rf"{_STRING}|(?:-?\d+(?:\.\d*)?|True|False)(?=[\s,\]])")
_PRINTED = re.compile(rf"\[\s*(?:(?:{_ITEM.pattern})(?:\s*,\s*|\s*))*+\]")


def written_list(cell: Any) -> list[Any] | None:
    """A list, or one that is written out: by JSON, by pandas as ['a', 'b'], by NumPy as [1 2]."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, list) else None
    if not (text := cell.strip()).startswith("["):
        return None
    with suppress(ValueError, RecursionError):
        return list(json.loads(text))
    with suppress(ValueError, SyntaxError):
        if _PRINTED.fullmatch(text):
            return [ast.literal_eval(item) for item in _ITEM.findall(text)]
    return None


def as_list(cell: Any, separator: str | None) -> Any:
    """Any other text is divided at `separator` or, without one, is the only item."""
    if cell is None or (found := written_list(cell)) is not None:
        return None if cell is None else found
    if not isinstance(cell, str):
        return [cell]
    return [
        item.strip() for item in (cell.split(separator) if separator else [cell]) if item.strip()
    ]

"""Read a cell that may hold a list or an object, which a file gives as text."""

import ast
import json
from contextlib import suppress
from typing import Any


def written_value(cell: Any) -> Any:
    """As JSON writes it, or as pandas writes it into a CSV file. Any other cell stays as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        for read in json.loads, ast.literal_eval:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return read(cell.strip())
    return cell

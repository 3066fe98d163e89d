"""Match a project's copies of our modules with the modules that they were copied from.

A copy names its source in one line: `mylab/models/x.py` has `__copy_of__ = "seqlab.models.x"`.
"""

import re
from importlib import import_module
from types import ModuleType
from typing import Any

MARK = "__copy_of__"
_OURS = re.compile(r"seqlab(\.\w+)+")


def original(target: str) -> str:
    """The full name of the class that `target` is a copy of or, if it is no copy, its own."""
    module, _, name = target.rpartition(".")
    source = getattr(_imported(module), MARK, None)
    return f"{source}.{name}" if source and hasattr(_imported(source), name) else target


def with_copies(node: Any, project: str) -> Any:
    """A config in which each `_target_` names the project's copy of its class, if there is one."""
    if isinstance(node, list):
        return [with_copies(item, project) for item in node]
    if not isinstance(node, dict):
        return node
    changed = {key: with_copies(value, project) for key, value in node.items()}
    if isinstance(target := node.get("_target_"), str) and _OURS.fullmatch(target):
        module, _, name = (copy := project + target.removeprefix("seqlab")).rpartition(".")
        if original(copy) == target and hasattr(_imported(module), name):
            changed["_target_"] = copy
    return changed


def _imported(name: str) -> ModuleType | None:
    """None if there is no such module. An error inside one that exists is raised."""
    try:
        return import_module(name) if name else None
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return None
        raise

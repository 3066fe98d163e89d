"""A checkpoint's config names what to import and call, so one from elsewhere is checked first."""

import inspect
import pkgutil
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from seqlab.errors import InputError
from seqlab.runs.job import Job
from seqlab.settings.compare import FOLDER, WRITERS, portable, within
from seqlab.weights.checkpoint import Blueprint

OWN_CLASS = re.compile(r"seqlab\.(data|models|nn|predictors|search|tasks|training)(\.\w+)+")
TARGET = re.compile(r"""_target_["']?\s*[:=]\s*["']?([\w.]+)""")
PLACES = "dirpath", "save_dir", "default_root_dir", "dir", "folder"  # where something writes
NAMES = "name", "filename", "version", "sub_dir"  # and these are joined to a place


def vet(blueprint: Blueprint, sections: Iterable[str], job: Job) -> None:
    """Refuse what the model, or these sections of the config, could do beyond their job.

    Allowed are the project's classes, and whatever the user's configs or overrides name.
    """
    paths = [path for folder in job.config_folders for path in folder.rglob("*.yaml")]
    texts = [*(path.read_text(encoding="utf-8") for path in paths), *job.overrides]
    named = {name for text in texts for name in TARGET.findall(text)}
    config = portable({"output_dir": FOLDER} | blueprint.config)
    used = {key: config.get(key) for key in sections} | {"architecture": blueprint.architecture}
    for where, key, value in _leaves(used, "", ""):
        if danger := _danger(where, key, value, named):
            raise InputError(
                f"The checkpoint sets {where}={value!r:.100}, which {danger}. "
                "Name your own configs with --config-dir or, if you trust whoever made it, add "
                "trust_checkpoint=true."
            )


def _leaves(node: Any, where: str, key: str) -> Iterator[tuple[str, str, Any]]:
    yield where, key, node
    if isinstance(node, dict):
        for name, value in node.items():
            yield from _leaves(value, f"{where}.{name}".lstrip("."), str(name))
    elif isinstance(node, list | tuple):
        for item in node:
            yield from _leaves(item, where, key)


def _danger(where: str, key: str, value: Any, named: set[str]) -> str | None:
    if key == "_target_":
        allowed = isinstance(value, str) and (value in named or _is_own_class(value))
        return None if allowed else "is neither one of the project's classes nor in its configs"
    if not value:
        return None
    loads_kernel = "implementation" in key and value not in ("eager", "sdpa")
    if loads_kernel or key in ("auto_map", "trust_remote_code"):
        return "has transformers fetch code and run it"
    if key in ("settings", "save_code", "config") and within(where, "logger"):
        return "could send your files or your login elsewhere"
    path = Path(str(value))
    if key in PLACES:
        inside = within(where, *WRITERS) and path.parts[0] == FOLDER and ".." not in path.parts
        return None if inside else "writes outside the run's folder"
    if key in NAMES and not within(where, "data") and (path.is_absolute() or ".." in path.parts):
        return "writes outside the run's folder" if within(where, *WRITERS) else None
    if isinstance(value, str) and within(where, "data", "task"):
        with suppress(OSError, ValueError, RuntimeError):  # then it is no path
            if path.expanduser().resolve().is_relative_to("/proc"):
                return "reads a process's environment"
    return None


def _is_own_class(name: str) -> bool:
    """By its full name, so that nothing is reached through what a module has imported."""
    with suppress(ImportError, AttributeError):
        found = pkgutil.resolve_name(name) if OWN_CLASS.fullmatch(name) else None
        return inspect.isclass(found) and f"{found.__module__}.{found.__qualname__}" == name
    return False

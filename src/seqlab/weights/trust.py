"""A checkpoint's config names what to import and call, so one from elsewhere is checked first."""

import ast
import inspect
import logging
import pkgutil
import re
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, Protocol

from seqlab.errors import InputError
from seqlab.settings.compare import FOLDER, Config, map_values, portable, walk, within
from seqlab.settings.project import package_folder
from seqlab.settings.rules import FUNCTIONS, WRITERS
from seqlab.weights.checkpoint import Blueprint, Checkpoint, in_project, read_checkpoint
from seqlab.weights.own_files import OwnFiles

log = logging.getLogger(__name__)

OWN_CLASS = re.compile(r"seqlab\.(data|models|nn|predictors|search|tasks|training)(\.\w+)+")
# Metrics, optimizers and schedulers that only compute. Some other metrics download a model.
LIBRARY_CLASS = re.compile(
    r"torch\.optim\.(?!swa)[\w.]+"
    r"|torchmetrics\.(aggregation|classification|clustering|nominal|regression|retrieval"
    r"|text\.(bleu|cer|chrf|edit|eed|mer|rouge|sacre_bleu|squad|ter|wer|wil|wip))[\w.]*"
)
TASK_FILE = "task"  # a family's package exports the class that its task.py defines
PLACES = "dirpath", "save_dir", "default_root_dir", "dir", "folder"  # where something writes


class Command(Protocol):
    """What the check needs of a `Job`."""

    @property
    def overrides(self) -> list[str]: ...

    @property
    def config_folders(self) -> list[Path]: ...

    @property
    def project(self) -> str | None: ...


def read_trusted(
    path: str | Path, config: Config, job: Command, sections: Collection[str] | None
) -> Checkpoint:
    """Each command reads its checkpoint with this, before anything that it names is imported.

    `sections` are the parts of its config that will be built; None stands for all.
    """
    checkpoint = read_checkpoint(path)
    built = list(checkpoint.blueprint.config) if sections is None else sections
    blueprint = check_trust(checkpoint.blueprint, built, job, config, Path(path))
    return in_project(replace(checkpoint, blueprint=blueprint), job.project)


class LocalSettings:
    """What the user's own YAML files, overrides and present config set."""

    def __init__(self, job: Command, config: Config, own: OwnFiles) -> None:
        paths = own.configs(job.overrides)
        self.text = "\n".join([*(x.read_text(encoding="utf-8") for x in paths), *job.overrides])
        self.values = [(key, value) for _, key, value in walk(config)]

    def has(self, key: str, value: Any) -> bool:
        written = rf"""\b{re.escape(key)}["']?\s*[:=]\s*["']?{re.escape(str(value))}["']?"""
        found = re.search(rf"{written}\s*([,}}#]|$)", self.text, re.MULTILINE)
        # A local file's "${x}" is resolved and a checkpoint's is not, so the two are not the same.
        is_written = bool(found) and "${" not in str(value)
        return isinstance(value, str) and (is_written or (key, value) in self.values)


def check_trust(
    blueprint: Blueprint, sections: Collection[str], job: Command, config: Config, path: Path
) -> Blueprint:
    """Refuse the checkpoint at `path` if its model, or these sections of its config, could do harm.

    It may name the project's classes, the user's own, and whatever their local settings name. In
    the blueprint that is returned, the other sections have no other name that could be imported.
    """
    own = OwnFiles(job.config_folders, path)
    local, is_checked = LocalSettings(job, config, own), config["trust_checkpoint"] is not True

    def may_import(where: str, name: Any) -> bool:
        is_allowed = isinstance(name, str) and _is_trusted(where, name, job, own)
        return not is_checked or local.has("_target_", name) or is_allowed

    def cleaned(where: str, key: str, node: Any) -> Any:
        if key == "_target_" and not within(where, *sections) and not may_import(where, node):
            return f"<not trusted: {node}>"
        if key == "cache_dir" and node is not None and not local.has(key, node):
            if within(where, *sections):
                log.info("The checkpoint's %s is not used. To use it, set it again.", where)
            return None
        return node

    blueprint = replace(blueprint, config=map_values(blueprint.config, cleaned))
    stored = portable({"output_dir": FOLDER} | blueprint.config)
    used = {key: stored.get(key) for key in sections}
    used |= {"architecture": blueprint.architecture, "learned": blueprint.learned}
    if not is_checked:
        return blueprint
    for where, key, value in walk(used):
        names_a_function = within(where, *FUNCTIONS) and not str(value).isidentifier()
        if key != "_target_" and not names_a_function:
            danger = _danger(where, key, value)
        elif may_import(where, value):
            danger = None
        else:
            danger = "is neither one of the project's classes nor in its configs"
        if danger and not local.has(key, value):
            raise InputError(
                f"The checkpoint sets {where}={value!r:.100}, which {danger}. "
                "Name your own configs with --config-dir or, if you trust whoever made it, add "
                "trust_checkpoint=true."
            )
    return blueprint


def _danger(where: str, key: str, value: Any) -> str | None:
    if isinstance(value, str) and _leaves_the_runs_folder(where, key, Path(value)):
        return "writes outside the run's folder"
    if not value:
        return None
    loads_kernel = "implementation" in key and value not in ("eager", "sdpa")
    if loads_kernel or key in ("auto_map", "trust_remote_code"):
        return "has transformers fetch code and run it"
    if key in ("settings", "save_code", "config") and within(where, "logger"):
        return "could send your files or your login elsewhere"
    if isinstance(value, str) and within(where, "data", "task"):
        with suppress(OSError, ValueError, RuntimeError):  # then it is no path
            if Path(value).expanduser().resolve().is_relative_to("/proc"):
                return "reads a process's environment"
    return None


def _leaves_the_runs_folder(where: str, key: str, path: Path) -> bool:
    """A callback or a logger may take any of its texts for a path, or join it to one."""
    if not within(where, *WRITERS):
        return key in PLACES
    if path.is_absolute() or ".." in path.parts or str(path).startswith("~"):
        return True
    return key in PLACES and path.parts[:1] != (FOLDER,)


def _is_trusted(where: str, name: str, job: Command, own: OwnFiles) -> bool:
    folders = [path for folder in job.config_folders[1:] for path in (folder, folder.parent)]
    functions_too = within(where, "optimizer", "schedule", *FUNCTIONS)
    return (
        _is_own_class(name)
        or _is_library_class(name)
        or _is_defined_in(folders, name, functions_too, own)
        or _is_in_project(job.project, name, functions_too, own)
    )


def _is_in_project(project: str | None, name: str, functions_too: bool, own: OwnFiles) -> bool:
    if project is None or name.partition(".")[0] != project:
        return False
    return _is_defined_in([package_folder(project).parent], name, functions_too, own)


def _is_library_class(name: str) -> bool:
    """By where the class is defined: torchmetrics.MeanSquaredError is in its regression package."""
    if not re.fullmatch(r"(torch\.optim|torchmetrics)(\.[A-Za-z]\w*)+", name):
        return False
    with suppress(ImportError, AttributeError):
        found = pkgutil.resolve_name(name)
        return inspect.isclass(found) and bool(LIBRARY_CLASS.fullmatch(found.__module__))
    return False


def _is_defined_in(folders: list[Path], name: str, functions_too: bool, own: OwnFiles) -> bool:
    """Whether a file in the user's folders defines the class. The file is read, not imported."""
    *modules, last = name.split(".")
    if not modules or not all(x.isidentifier() for x in modules):
        return False
    # The same search as an import's, so that a module of the same name elsewhere is not trusted.
    spec = PathFinder.find_spec(modules[0], sys.path)
    places = (
        [Path(x) for x in (spec.submodule_search_locations or [spec.origin or ""])] if spec else []
    )
    if not places or places[0].parent.resolve() not in folders:
        return False
    stem = places[0].parent.joinpath(*modules)
    path = next(filter(Path.is_file, [stem / "__init__.py", stem.with_suffix(".py")]), None)
    if path is None or own.came_with_a_run(path, top=places[0].parent):
        return False
    kinds = (ast.ClassDef, ast.FunctionDef) if functions_too else (ast.ClassDef,)
    task_module = ".".join([*modules, TASK_FILE])
    for node in ast.parse(path.read_bytes(), path).body:
        if isinstance(node, kinds) and node.name == last:
            return True
        is_from_task_file = isinstance(node, ast.ImportFrom) and node.module == task_module
        if is_from_task_file and ast.unparse(node) == f"from {task_module} import {last}":
            return _is_defined_in(folders, f"{task_module}.{last}", functions_too, own)
    return False


def _is_own_class(name: str) -> bool:
    """By its full name, so that nothing is reached through what a module has imported."""
    with suppress(ImportError, AttributeError):
        found = pkgutil.resolve_name(name) if OWN_CLASS.fullmatch(name) else None
        if inspect.isclass(found):
            modules = found.__module__, found.__module__.removesuffix(f".{TASK_FILE}")
            return name in (f"{module}.{found.__qualname__}" for module in modules)
    return False

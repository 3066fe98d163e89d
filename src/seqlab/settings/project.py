"""Where a command runs: under which launcher, and in which thin project.

A thin project is known by the name of its package. Each of its copies of our modules names its
source in one line: `mylab/models/x.py` has `__copy_of__ = "seqlab.models.x"`.
"""

import os
import re
import tomllib
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from seqlab.errors import InputError
from seqlab.settings.compare import Config, map_values

MARK = "__copy_of__"
_OURS = re.compile(r"seqlab(\.\w+)+")


def under_submitit() -> bool:
    """Whether Hydra's submitit launcher has started this process."""
    return "SUBMITIT_EXECUTOR" in os.environ


def enclosing_project(start: Path) -> tuple[Path, str] | None:
    """Its folder and its package, if the nearest pyproject.toml has `[tool.seqlab] project`."""
    files = (folder / "pyproject.toml" for folder in [start, *start.parents])
    file = next((x for x in files if os.access(x, os.R_OK)), None)
    if file is None or b"tool.seqlab" not in file.read_bytes():
        return None
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from error
    name = settings.get("tool", {}).get("seqlab", {}).get("project")
    return (file.parent, name) if name else None


def current_project() -> str | None:
    found = enclosing_project(Path.cwd())
    return found[1] if found else None


def configs_of(package: Path) -> Path:
    """A wheel carries the configs inside the package; a checkout has them at its top."""
    return package / "configs" if (package / "configs").is_dir() else package.parents[1] / "configs"


def package_folder(project: str) -> Path:
    spec = find_spec(project)
    if spec is None or spec.origin is None:
        raise InputError(
            f"The project {project} is not installed in this environment: run `make install` in "
            "its folder, and then `source .venv/bin/activate`."
        )
    return Path(spec.origin).resolve().parent


def original(target: str) -> str:
    """The full name of the class that `target` is a copy of or, if it is no copy, its own."""
    module, _, name = target.rpartition(".")
    source = getattr(_imported(module), MARK, None)
    return f"{source}.{name}" if source and hasattr(_imported(source), name) else target


def with_copies(config: Config, project: str) -> Config:
    """A config in which each `_target_` names the project's copy of its class, if there is one."""

    def own(where: str, key: str, value: Any) -> Any:
        if key != "_target_" or not isinstance(value, str) or not _OURS.fullmatch(value):
            return value
        copy = project + value.removeprefix("seqlab")
        module, _, name = copy.rpartition(".")
        return copy if original(copy) == value and hasattr(_imported(module), name) else value

    return dict(map_values(config, own))


def _imported(name: str) -> ModuleType | None:
    """None if there is no such module. An error inside one that exists is raised."""
    try:
        return import_module(name) if name else None
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return None
        raise

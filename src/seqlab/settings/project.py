"""Find the thin project that a command runs in. It is known by the name of its package."""

import os
import tomllib
from importlib.util import find_spec
from pathlib import Path

from seqlab.errors import InputError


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

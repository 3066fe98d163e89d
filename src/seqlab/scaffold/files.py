"""Read this repository's files, and write those of a new project."""

import keyword
import re
import shutil
import subprocess
import sys
from collections.abc import Collection
from importlib.metadata import packages_distributions
from pathlib import Path, PurePosixPath

from seqlab.errors import InputError
from seqlab.scaffold.origin import CHECKOUT, PACKAGE

NAME = "seqlab"
# pyproject.toml puts these into the wheel too.
AROUND = [".ci", ".github", ".gitignore", ".pre-commit-config.yaml", "LICENSE", "Makefile"]
AROUND += ["README.md", "constraints.txt", "pyproject.toml"]
AROUND += ["benchmarks", "docs", "examples", "notebooks", "scripts", "tests"]

Files = dict[PurePosixPath, str | bytes]


def our_files() -> Files:
    """Under the paths that they have in a clone."""
    top = CHECKOUT or PACKAGE / "template"
    places = {name: top / name for name in AROUND}
    places |= {"configs": (CHECKOUT or PACKAGE) / "configs", f"src/{NAME}": PACKAGE}
    left_out = re.compile(
        r"__pycache__|\.ipynb_checkpoints|\.DS_Store|/logs/"
        rf"|^tests/compat/|^configs/local/.*\.yaml|^src/{NAME}/(template|configs)/"
    )
    files: Files = {}
    for name, place in places.items():
        for source in filter(Path.is_file, [place, *sorted(place.rglob("*"))]):
            path = PurePosixPath(name, *source.relative_to(place).parts)
            if not left_out.search(str(path)):
                is_picture = source.suffix == ".png"
                files[path] = source.read_bytes() if is_picture else source.read_text("utf-8")
    return files


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z]([a-z0-9_]*[a-z0-9])?", name) or keyword.iskeyword(name):
        raise InputError(f"{name!r} cannot name a Python package: use one like --name my_lab.")
    taken = {*sys.stdlib_module_names, *packages_distributions(), *AROUND, "configs", "src", "logs"}
    if name in taken | {NAME}:
        raise InputError(f"{name} is the name of another package or folder: choose another --name.")
    if not shutil.which("git"):
        raise InputError("The new project is a git repository: install git.")


def write_files(folder: Path, files: Files) -> None:
    for path, content in files.items():
        data = content.encode() if isinstance(content, str) else content
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
        if data.startswith(b"#!"):
            (folder / path).chmod(0o755)


def format_code(folder: Path, paths: Collection[object] = (".",)) -> None:
    """A new package name changes the order of imports and the length of lines."""
    _ruff(folder, paths, "check", "--select", "I,F401", "--fix-only")
    _ruff(folder, paths, "format")


def sort_imports(folder: Path, paths: Collection[object]) -> None:
    _ruff(folder, paths, "check", "--select", "I", "--fix-only")


def _ruff(folder: Path, paths: Collection[object], *step: str) -> None:
    if paths:  # or ruff would take the whole folder
        options = ["--no-cache", "--no-respect-gitignore", "--quiet", *map(str, paths)]
        subprocess.run([sys.executable, "-m", "ruff", *step, *options], cwd=folder, check=True)

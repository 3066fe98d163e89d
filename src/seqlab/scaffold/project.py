"""Write a renamed copy of this project, with only the chosen families."""

import ast
import keyword
import re
import shutil
import subprocess
import sys
from collections.abc import Collection
from importlib.metadata import packages_distributions
from pathlib import Path, PurePosixPath

from seqlab.errors import InputError
from seqlab.outputs.files import filling
from seqlab.scaffold.parts import FAMILIES, PARTS, TASKS
from seqlab.scaffold.prune_docs import prune_docs
from seqlab.scaffold.prune_tests import defined_names, prune_tests

NAME = "seqlab"
PACKAGE = Path(__file__).resolve().parents[1]
# pyproject.toml puts these into the wheel too.
AROUND = [".ci", ".github", ".gitignore", ".pre-commit-config.yaml", "LICENSE", "Makefile"]
AROUND += ["README.md", "constraints.txt", "pyproject.toml"]
AROUND += ["benchmarks", "docs", "examples", "notebooks", "scripts", "tests"]
BY_LINE = "pyproject.toml", "constraints.txt", "configs/*.yaml", "compat/aliases.py"

Files = dict[PurePosixPath, str | bytes]


def write_project(folder: Path, name: str, families: Collection[str]) -> bool:
    """Returns whether git could make the first commit, which needs a user's name."""
    families = [family for given in families for family in TASKS.get(given, [given])]
    _check(name, families)
    with filling(folder) as draft:
        for path, content in _chosen(_template(), {*families}).items():
            target = draft / str(path).replace(NAME, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                content = content.replace(NAME, name).replace(NAME.upper(), name.upper()).encode()
            target.write_bytes(content)
            if content.startswith(b"#!"):
                target.chmod(0o755)
        for step in ["check", "--select", "I,F401", "--fix-only"], ["format"]:
            ruff = [sys.executable, "-m", "ruff", *step, "--no-cache", "--no-respect-gitignore"]
            subprocess.run([*ruff, "--quiet"], cwd=draft, check=True)
    for step in ["init", "--quiet"], ["add", "--all"]:
        subprocess.run(["git", *step], cwd=folder, check=True)
    commit = ["git", "commit", "--quiet", "--message", f"Start {name}"]
    return subprocess.run(commit, cwd=folder, capture_output=True).returncode == 0


def _check(name: str, families: Collection[str]) -> None:
    if not families or not {*families} <= {*FAMILIES}:
        raise InputError(
            f"--keep takes some of {','.join([*sorted(FAMILIES), *TASKS])}, "
            f"not {','.join(families)!r}."
        )
    if not re.fullmatch(r"[a-z]([a-z0-9_]*[a-z0-9])?", name) or keyword.iskeyword(name):
        raise InputError(f"{name!r} cannot name a Python package: use one like --name my_lab.")
    taken = {*sys.stdlib_module_names, *packages_distributions(), *AROUND, "configs", "src", "logs"}
    if name in taken | {NAME}:
        raise InputError(f"{name} is the name of another package or folder: choose another --name.")
    if not shutil.which("git"):
        raise InputError("The new project is a git repository: install git.")


def _template() -> Files:
    """From a wheel, which carries the rest inside the package, or from a checkout."""
    installed = (PACKAGE / "template").is_dir()
    top = PACKAGE / "template" if installed else PACKAGE.parents[1]
    places = {name: top / name for name in AROUND}
    places |= {"configs": (PACKAGE if installed else top) / "configs", f"src/{NAME}": PACKAGE}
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


def _chosen(files: Files, families: set[str]) -> Files:
    dropped = [part for part in PARTS if not part.is_kept(families)]
    words = re.compile("|".join(part.words for part in dropped), re.IGNORECASE)
    globs = [glob for part in dropped for glob in part.files.split()]
    gone = {_module(x) for x in files if words.search(str(x)) or any(map(x.match, globs))}

    def is_gone(name: str) -> bool:
        return any(name == x or name.startswith(f"{x}.") for x in gone)

    chosen: Files = {}
    # Helpers come before the tests that import them.
    for path in sorted(files, key=lambda x: (x.name != "helpers.py", x.name.startswith("test_"))):
        content = files[path]
        if _module(path) in gone:
            continue
        is_source = path.parts[0] in ("src", "examples") and not any(map(path.match, BY_LINE))
        if isinstance(content, bytes) or is_source:
            chosen[path] = content
        elif path.parts[0] == "tests":
            pruned = prune_tests(content, words, is_gone)
            gone |= {f"{_module(path)}.{x}" for x in _names(content) - _names(pruned)}
            if "def test_" in pruned or not path.name.startswith("test_"):
                chosen[path] = pruned
        elif path.parts[0] == "benchmarks":
            if not words.search(content):
                chosen[path] = content
        else:
            chosen[path] = _pruned_text(path, _with_defaults(content, families), words)
    return chosen


def _pruned_text(path: PurePosixPath, text: str, words: re.Pattern[str]) -> str:
    if path.suffix == ".md":
        return prune_docs(text, words)
    if any(map(path.match, BY_LINE)):
        return "".join(line for line in text.splitlines(keepends=True) if not words.search(line))
    return text


def _with_defaults(text: str, families: set[str]) -> str:
    """Examples that serve any family get one that is kept."""
    default = next(family for family in FAMILIES if family in families)
    for family in {"lstm", "bow"} - families:
        text = text.replace(f"experiment={FAMILIES[family]}", f"experiment={FAMILIES[default]}")
    return text.replace("- model: lstm", f"- model: {default}")


def _module(path: PurePosixPath) -> str:
    name = str(path).removeprefix("src/")
    return name.removesuffix(".py").replace("/", ".") if path.suffix == ".py" else name


def _names(source: str) -> set[str]:
    return {name for node in ast.parse(source).body for name in defined_names(node)}

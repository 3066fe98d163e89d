"""The full copy: this whole repository under another name, with only the chosen families."""

import ast
import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from seqlab.outputs.files import filling, write_json
from seqlab.scaffold.files import NAME, Files, check_name, format_code, our_files, write_files
from seqlab.scaffold.git import git, start_repository
from seqlab.scaffold.origin import find_origin, our_version
from seqlab.scaffold.parts import FAMILIES, PARTS, TASKS, check_kept
from seqlab.scaffold.prune_docs import prune_docs
from seqlab.scaffold.prune_tests import defined_names, prune_tests

BY_LINE = "pyproject.toml", "constraints.txt", "configs/*.yaml", "models/__init__.py"
RECORD = ".origin.json"


def write_project(folder: Path, name: str, families: Collection[str]) -> bool:
    """Returns whether git made the first commit."""
    check_kept(families)
    check_name(name)
    with filling(folder) as draft:
        write_copy(draft, name, families)
    return start_repository(folder, f"Start {name}")


def write_copy(folder: Path, name: str, kept: Collection[str]) -> None:
    """Fill `folder`, stage its files in a new repository, and record where they came from."""

    def renamed(text: str) -> str:
        return text.replace(NAME, name).replace(NAME.upper(), name.upper())

    families = {family for given in kept for family in TASKS.get(given, [given])}
    files: Files = {
        PurePosixPath(renamed(str(path))): renamed(x) if isinstance(x, str) else x
        for path, x in _chosen(our_files(), families).items()
    }
    write_files(folder, files)
    format_code(folder)
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    record = find_origin()._asdict() | {"version": our_version(), "name": name, "keep": [*kept]}
    # An update finds the commit with exactly these files by the id of their tree.
    write_json(folder / RECORD, record | {"tree": git(folder, "write-tree")})
    git(folder, "add", RECORD)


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

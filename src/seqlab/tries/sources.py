"""The code and the configs of an incumbent: to show what a try has changed, and to run it again.

The user's files are never touched. For the final test, an incumbent's files are written into a
copy of the project's folders, in which every other file is a link to the original.
"""

import os
from collections.abc import Iterable, Iterator
from difflib import unified_diff
from pathlib import Path
from typing import Any

from seqlab.settings.redaction import redact_code, redact_text

Sources = dict[str, str]  # by absolute path, the file's text without its secrets


def read_sources(files: Iterable[Path]) -> Sources:
    """An installed package is left out, since nobody edits it."""
    own = (file for file in files if not {"site-packages", "dist-packages"} & set(file.parts))
    return {str(file): _without_secrets(file, _read(file)) for file in own if file.is_file()}


def with_settings(version: dict[str, Any]) -> Sources:
    """The version's files, and its overrides as if they were one more."""
    return dict(version["sources"], settings="\n".join(version["overrides"]))


def diff(old: Sources, new: Sources) -> str:
    lines: list[str] = []
    for path in sorted(old | new):
        if old.get(path) != new.get(path):
            name, sides = os.path.relpath(path), (x.get(path, "").splitlines() for x in (old, new))
            lines += unified_diff(next(sides), next(sides), f"a/{name}", f"b/{name}", lineterm="")
    return "".join(f"{line}\n" for line in lines).encode(errors="replace").decode()


def restore_version(version: dict[str, Any], copy: Path) -> tuple[list[str], list[str]]:
    """Returns the folders that Python has to import from, and the command's --config-dir."""
    sources = version["sources"]
    top = Path(
        os.path.commonpath([version["working_dir"], *version["config_folders"][1:], *sources])
    )
    _restore(sources, top, copy)

    def copied(path: str | Path) -> str:
        return str(copy / Path(path).relative_to(top))

    roots = []
    for name, file in version["modules"].items():
        if file in sources:
            depth = name.count(".") + (1 if Path(file).stem == "__init__" else 0)
            roots.append(copied(Path(file).parents[depth]))
    # The first folder is seqlab's own, and a project's is found through its package.
    named = version["config_folders"][1:2]
    return list(dict.fromkeys(roots)), [f"--config-dir={copied(x)}" for x in named]


def _restore(sources: Sources, folder: Path, copy: Path) -> None:
    """Make `copy` look as `folder` did."""
    copy.mkdir(parents=True)
    stored = {path for path in map(Path, sources) if path.is_relative_to(folder)}
    on_the_way = {folder / path.relative_to(folder).parts[0] for path in stored}
    for path in on_the_way | {*folder.glob("*")}:
        if path in stored:
            _write(copy / path.name, _with_secrets(sources[str(path)], path))
        elif path in on_the_way or os.path.isfile(path / "__init__.py"):  # noqa: PTH113 (no error)
            _restore(sources, path, copy / path.name)
        elif path.suffix == ".py" and path.is_file():  # a link would lead its imports back
            _write(copy / path.name, _read(path))
        elif path.name not in (".git", "__pycache__"):
            (copy / path.name).symlink_to(path)


def with_known_secrets(
    stored: Iterable[str], hidden: Iterable[str], plain: Iterable[str]
) -> Iterator[str]:
    """For each of `stored` that is among `hidden`, its counterpart in `plain`."""
    known = dict(zip(hidden, plain, strict=False))
    return (known.get(text, text) for text in stored)


def _with_secrets(stored: str, file: Path) -> str:
    """They come from the same lines of today's file."""
    today = _read(file) if file.is_file() else ""
    if (hidden := _without_secrets(file, today)) == stored:
        return today
    if hidden.count("\n") != today.count("\n"):  # a key of several lines, so they do not pair up
        return stored
    return "\n".join(with_known_secrets(*(x.split("\n") for x in (stored, hidden, today))))


def _without_secrets(file: Path, text: str) -> str:
    return redact_code(text) if file.suffix == ".py" else redact_text(text)


def _read(file: Path) -> str:
    return file.read_bytes().decode(errors="surrogateescape")


def _write(file: Path, text: str) -> None:
    file.write_bytes(text.encode(errors="surrogateescape"))

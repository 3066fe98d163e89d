"""Which code a result came from, so that a later edit does not go unnoticed."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib import metadata, util
from pathlib import Path
from typing import Any

from seqlab.settings.blame import is_library
from seqlab.settings.compare import Config

CODE = "code.json"
# By module: {"digest", "file"} for the project's and the user's, and {"digest"} for a library,
# whose digest is its version.
Code = dict[str, dict[str, str]]

_PACKAGE = __name__.partition(".")[0]
_WITHOUT_EFFECT = {"annotated_types", "filelock", "matplotlib", "pydantic", "rich", "tqdm", "wandb"}
_WITHOUT_EFFECT |= {"huggingface_hub", *sys.stdlib_module_names}
# Later versions of Python add type_params, which must not change a digest. The rest add nothing.
_FIELDS = {
    kind: [x for x in kind._fields if x not in ("type_params", "ctx", "type_comment", "kind")]
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST)
}


def code_of_job(command: str, config: Config, launch: str) -> Code:
    """The module `command`, those of the config's targets, and all that they import."""
    waiting, code = [command, *_targets(config | {"logger": None})], Code()
    named = {name.partition(".")[0] for name in waiting}
    seen = {_PACKAGE}  # whose __init__ leads to every command
    if not (config.get("init_from") or config.get("pretrained")):
        seen.add(f"{_PACKAGE}.interop.folder")  # which leads to every model
    while waiting:
        name = waiting.pop()
        if name in seen or name.partition(".")[0] in _WITHOUT_EFFECT:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0] or name)  # a name may be a class in a module
        if (file := _file_of(name)) is None:
            continue
        top = name.partition(".")[0]
        # A library that is installed from a checkout may have thousands of files.
        if not (is_library(str(file)) or (top not in named and _version(top))):
            digest, imports = _analyse(_text_at_launch(file, launch))
            code[name] = {"digest": digest, "file": str(file)}
            package = name if file.stem == "__init__" else name.rpartition(".")[0]
            with suppress(ImportError):  # a relative import outside a package
                waiting += [util.resolve_name(x, package) for x in imports]
        elif "." not in name and (version := _version(name)):
            code[name] = {"digest": version}
    return dict(sorted(code.items()))


def read_code(folder: Path) -> Code:
    """Empty for a run that did not record it."""
    path = folder / CODE
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def as_it_is_now(code: Code) -> Code:
    """Of those files that are still there."""
    files = {name: Path(x["file"]) for name, x in code.items() if "file" in x}
    return {
        name: {"digest": _analyse(x.read_bytes())[0]} for name, x in files.items() if x.is_file()
    }


def changed(old: Code, new: Code) -> list[str]:
    """A module that only one has is left out: what imports it has changed too."""
    return [name for name in old if name in new and old[name]["digest"] != new[name]["digest"]]


def listed(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def _targets(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and isinstance(node.get("_target_"), str):
        yield node["_target_"].replace(":", ".")
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _targets(child)


def _file_of(name: str) -> Path | None:
    """Without importing anything."""
    top, *inner = name.split(".")
    try:
        spec = util.find_spec(top)
    except ValueError:  # the script that is running has no spec
        spec = None
    if not inner:
        file = spec.origin if spec else getattr(sys.modules.get(top), "__file__", None)
        return Path(file) if file and file.endswith(".py") and Path(file).is_file() else None
    stems = [Path(folder, *inner) for folder in (spec and spec.submodule_search_locations) or []]
    files = (x for stem in stems for x in (stem.with_suffix(".py"), stem / "__init__.py"))
    return next(filter(Path.is_file, files), None)


@lru_cache(maxsize=1024)
def _text_at_launch(file: Path, launch: str) -> bytes:
    """An edit during a sweep does not reach its later jobs, whose code is loaded already."""
    return file.read_bytes()


@lru_cache(maxsize=1024)
def _analyse(source: bytes) -> tuple[str, list[str]]:
    """A digest that comments, docstrings and layout do not change, and the imported names."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # in the middle of an edit
        return hashlib.sha256(source).hexdigest()[:16], []
    parts, imports, nodes = list[Any](), [], list[Any]([tree])
    for node in nodes:  # which grows on the way
        kind = type(node)
        if kind is list:
            parts.append(len(kept := [x for x in node if not _is_docstring(x)]))
            nodes += kept
        elif (fields := _FIELDS.get(kind)) is None:
            parts.append(node)
        else:
            parts.append(kind.__name__)
            nodes += map(vars(node).get, fields)
            if kind is ast.Import or kind is ast.ImportFrom:
                imports += _imported_names(node)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16], imports


def _is_docstring(node: Any) -> bool:
    return type(node) is ast.Expr and type(node.value) is ast.Constant


def _imported_names(node: Any) -> list[str]:
    start = "." * getattr(node, "level", 0)
    start += f"{node.module}." if getattr(node, "module", None) else ""
    return [start + alias.name for alias in node.names]


@lru_cache(maxsize=256)
def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # it is installed under another name
        return None

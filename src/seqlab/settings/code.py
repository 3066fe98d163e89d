"""Which code a result came from, so that a later edit does not go unnoticed."""

import ast
import hashlib
import secrets
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib import metadata, util
from pathlib import Path
from typing import Any

from seqlab.settings.blame import is_library
from seqlab.settings.compare import Config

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


def code_of_job(command: str, config: Config) -> Code:
    """The module `command`, those of the config's targets, and all that they import."""
    reads_a_model = config.get("init_from") or config.get("pretrained")
    left_out = [] if reads_a_model else [f"{_PACKAGE}.interop.folder"]  # it leads to every model
    return _imported_by([command, *_targets(config | {"logger": None})], left_out)


def code_of(*things: Any) -> str:
    """For a cache's key: a digest of the modules of these classes, and of all that they import."""
    modules = sorted({thing.__module__ for thing in things})
    if not all(map(_file_of, modules)):  # a class from a notebook, which is never cached
        return secrets.token_hex()
    digests = {name: x["digest"] for name, x in _imported_by(modules).items()}
    return hashlib.sha256(repr(digests).encode()).hexdigest()


def _imported_by(names: Sequence[str], left_out: Sequence[str] = ()) -> Code:
    waiting, code = list(names), Code()
    named = {name.partition(".")[0] for name in waiting}
    seen = {_PACKAGE, *left_out}  # the package's __init__ leads to every command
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
            digest, imports = _analyse(_source_as_loaded(name, file))
            code[name] = {"digest": digest, "file": str(file)}
            package = name if file.stem == "__init__" else name.rpartition(".")[0]
            with suppress(ImportError):  # a relative import outside a package
                waiting += [util.resolve_name(x, package) for x in imports]
        elif "." not in name and (version := _version(name)):
            code[name] = {"digest": version}
    return dict(sorted(code.items()))


def as_it_is_now(code: Code) -> Code:
    """Of those files that are still there."""
    files = {name: Path(x["file"]) for name, x in code.items() if "file" in x}
    return {
        name: {"digest": _analyse(x.read_bytes())[0]} for name, x in files.items() if x.is_file()
    }


def changed(old: Code, new: Code) -> list[str]:
    """A module that only one has is left out: what imports it has changed too."""
    return [name for name in old if name in new and old[name]["digest"] != new[name]["digest"]]


def edited(old: Code, new: Code, across_releases: bool = False) -> list[str]:
    """Those of `changed` that make a run another one. A library's version does not.

    Nor do our own modules `across_releases`, since a stored run has to go on after an upgrade.
    """
    names = [name for name in changed(old, new) if "file" in new[name]]
    return [name for name in names if not (across_releases and _PACKAGE in name.split("."))]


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


def _source_as_loaded(name: str, file: Path) -> bytes:
    """An edit does not reach a module that is loaded already, as in the later jobs of a sweep."""
    spec = getattr(sys.modules.get(name), "__spec__", None)  # a reload gets a new one
    kept = vars(spec) if spec else {}
    if "source_as_loaded" not in kept:
        kept["source_as_loaded"] = file.read_bytes()
    return bytes(kept["source_as_loaded"])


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

"""Which code a result came from, so that a later edit does not go unnoticed."""

import ast
import hashlib
import os
import re
import secrets
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib import metadata, util
from pathlib import Path
from typing import Any

from seqlab.settings.compare import Config, walk
from seqlab.settings.migration import RELEASE

# By module: {"digest", "file"} for the project's and the user's, and {"digest"} for a library,
# whose digest is its version. The entry "seqlab" has our own release in the same way.
Code = dict[str, dict[str, str]]

_PACKAGE = __name__.partition(".")[0]
_WITHOUT_EFFECT = {"annotated_types", "filelock", "matplotlib", "pydantic", "rich", "tqdm", "wandb"}
_WITHOUT_EFFECT |= {"huggingface_hub", *sys.stdlib_module_names}
_DOTTED_NAME = re.compile(r"[A-Za-z_]\w*([.:][A-Za-z_]\w*)+")
MOST_FILES = 500  # of a library that is installed from a checkout, for its imports to be followed
# Later versions of Python add type_params, which must not change a digest. The rest add nothing.
_FIELDS = {
    kind: [x for x in kind._fields if x not in ("type_params", "ctx", "type_comment", "kind")]
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST)
}
_OUR_FOLDER = Path(__file__).parents[1]
_STANDARD = sysconfig.get_path("stdlib")


def code_of_job(modules: Sequence[str], left_out: Sequence[str] = ()) -> Code:
    """These modules, and all that they import, except through the modules that are `left_out`."""
    return {_PACKAGE: {"digest": RELEASE}} | _imported_by(modules, left_out)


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
        if is_library(str(file)):
            if name == top and (version := _version(name)):
                code[name] = {"digest": version}
        elif top not in named and (sources := _sources_of_large_package(top)):
            code[top] = {"digest": _digest_of_package(sources), "file": str(sources[0].parent)}
        else:
            digest, imports = _analyse(_source_as_loaded(name, file))
            code[name] = {"digest": digest, "file": str(file)}
            package = name if file.stem == "__init__" else name.rpartition(".")[0]
            with suppress(ImportError):  # a relative import outside a package
                waiting += [util.resolve_name(x, package) for x in imports]
    return dict(sorted(code.items()))


def as_it_is_now(code: Code) -> Code:
    """Of those files that are still there."""
    files = {name: Path(x["file"]) for name, x in code.items() if "file" in x}
    return {name: {"digest": digest_of_source(x)} for name, x in files.items() if x.is_file()}


def changed(old: Code, new: Code) -> list[str]:
    """A module that only one has is left out: what imports it has changed too."""
    return [name for name in old if name in new and old[name]["digest"] != new[name]["digest"]]


def edited(old: Code, new: Code) -> list[str]:
    """Those of `changed` that make a run another one. A library's version does not.

    Nor do our own modules if they are from two releases: a stored run goes on after an upgrade.
    """

    def came_with_a_release(name: str) -> bool:
        # An evaluation also has the code that trained its model, as in trained.seqlab.models.bow.
        ours = re.match(rf"(trained\.)?{_PACKAGE}(?=\.)", name)
        return ours is not None and old.get(ours[0]) != new.get(ours[0])

    names = (name for name in changed(old, new) if "file" in new[name])
    return [name for name in names if not came_with_a_release(name)]


def release_of(code: Code) -> str | None:
    return code.get(_PACKAGE, {}).get("digest")


def continued(then: Code, now: Code) -> Code:
    """The code of a run that goes on under `now`. A module that was edited has both digests."""
    code = now | then
    for name in edited(then, now):
        digests = dict.fromkeys([*then[name]["digest"].split("+"), now[name]["digest"]])
        code[name] = then[name] | {"digest": "+".join(digests)}
    return code


def digest_of_source(file: Path) -> str:
    return digest_of_text(file.read_bytes())


def digest_of_text(source: bytes) -> str:
    """Comments, docstrings and layout do not change it."""
    return _analyse(source)[0]


def listed(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def named_code(config: Config) -> tuple[str, ...]:
    """Each `_target_`, and any other value such as my_transforms.scale that names a module."""
    names = {
        value.replace(":", ".")
        for _, key, value in walk(config | {"logger": None})  # a logger changes no result
        if isinstance(value, str) and (key == "_target_" or _names_an_object(value))
    }
    return tuple(sorted(names))


def _names_an_object(text: str) -> bool:
    """A file's name, such as train.csv, names none, even if there is a train.py."""
    if not _DOTTED_NAME.fullmatch(text) or os.path.exists(text):  # noqa: PTH110 (any length)
        return False
    module, _, name = text.replace(":", ".").rpartition(".")
    file = _file_of(module)
    if file is None or is_library(str(file)):
        return False
    return name.encode() in file.read_bytes() or _file_of(f"{module}.{name}") is not None


@cache
def _sources_of_large_package(name: str) -> tuple[Path, ...]:
    """For a library that is installed from a checkout, and has too many files to parse them."""
    file = _file_of(name)
    if name == _PACKAGE or file is None or file.stem != "__init__" or not _version(name):
        return ()
    others = sorted(x for x in file.parent.rglob("*.py") if x != file)
    return (file, *others) if len(others) > MOST_FILES else ()


@cache  # as in `_source_as_loaded`, an edit does not reach a process that has loaded them
def _digest_of_package(sources: tuple[Path, ...]) -> str:
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, sources))).hexdigest()[:16]


def _file_of(name: str) -> Path | None:
    """Without importing anything."""
    parent = sys.modules.get(name.rpartition(".")[0])
    if parent and "__path__" not in vars(parent):  # most names are those of classes and functions
        return None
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


@lru_cache(maxsize=4096)
def is_library(filename: str | None) -> bool:
    path = Path(filename or "")
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    standard = path.is_relative_to(_STANDARD)
    return bool(installed or standard) and not path.is_relative_to(_OUR_FOLDER)

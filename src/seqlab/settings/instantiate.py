"""Call what a config's `_target_` names, after checking its values against the type hints.

This follows `hydra.utils.instantiate`, on plain values. That function would read a "${" in the
user's text as an interpolation a second time, and returns containers that checkpoints cannot hold.
"""

import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from traceback import extract_tb
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from seqlab.errors import InputError
from seqlab.ranges import LIBRARY_RANGES
from seqlab.settings.code import is_library

_LIBRARIES = "torch.", "lightning."


def instantiate(node: Any, where: str, /, **runtime_kwargs: Any) -> Any:
    """Build `node`, found at the dotted key `where`, and all the targets nested in it.

    `runtime_kwargs` are values that no config can know, such as the size of the vocabulary. The
    target gets those that its signature names.
    """
    if isinstance(node, list):
        return [instantiate(item, f"{where}.{i}") for i, item in enumerate(node)]
    if not isinstance(node, dict):
        return node
    if "_target_" not in node:
        return {key: instantiate(value, f"{where}.{key}") for key, value in node.items()}

    target = locate(node, where)
    settings = {key: value for key, value in node.items() if key not in ("_target_", "_partial_")}
    check_types(settings, hints_of(target), where)
    call = _Call(target, **instantiate(settings, where) | accepted_kwargs(target, runtime_kwargs))
    call.where = where
    return call if node.get("_partial_") else call()


def check_targets(node: Any, where: str = "") -> None:
    """Check the values that `instantiate` would check, and build nothing."""
    if isinstance(node, dict):
        if "_target_" in node:
            check_types(node, hints_of(locate(node, where)), where)
        for key, value in node.items():
            check_targets(value, f"{where}.{key}".lstrip("."))


def hints_of(target: Any) -> dict[str, Any]:
    """Its arguments' type hints, with the ranges that we add for a library's class."""
    bases = (x for x in getattr(target, "__mro__", ()) if x.__module__.startswith(_LIBRARIES))
    ranges = {key: x for base in bases for key, x in LIBRARY_RANGES.get(base.__name__, {}).items()}
    return {name: p.annotation for name, p in parameters(target).items()} | ranges


def locate(node: Mapping[str, Any], where: str) -> Any:
    try:
        return pkgutil.resolve_name(node["_target_"])
    except (ImportError, AttributeError, ValueError) as error:
        if not is_bad_name(error):
            raise
        raise InputError(
            f"{where}._target_ names {node['_target_']}, which cannot be imported ({error}): "
            "fix the name, or install its package."
        ) from error


def accepted_kwargs(target: Callable[..., Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `kwargs` that the signature of `target` names."""
    names = parameters(target)
    return {name: value for name, value in kwargs.items() if name in names}


def with_defaults(node: Any, where: str, defaults: Mapping[str, Any]) -> Any:
    """A copy in which each target also has those `defaults` that it accepts and does not set."""
    if isinstance(node, list):
        return [with_defaults(item, f"{where}.{i}", defaults) for i, item in enumerate(node)]
    if not isinstance(node, dict):
        return node
    added = accepted_kwargs(locate(node, where), defaults) if "_target_" in node else {}
    return added | {key: with_defaults(x, f"{where}.{key}", defaults) for key, x in node.items()}


def check_types(settings: Mapping[str, Any], hints: Mapping[str, Any], where: str = "") -> None:
    for name, value in settings.items():
        hint = hints.get(name, inspect.Parameter.empty)
        key, items = f"{where}.{name}".lstrip("."), value if isinstance(value, list) else [value]
        if any(item != item for item in items):
            raise InputError(f"{key}={value!r} is out of range: no setting can be NaN.")
        if hint is inspect.Parameter.empty or any(isinstance(item, dict) for item in items):
            continue
        try:
            adapter = TypeAdapter(hint, config=ConfigDict(arbitrary_types_allowed=True))
            # Not strict for a list, which may stand for a tuple.
            adapter.validate_python(value, strict=not isinstance(value, list))
        except PydanticUserError:
            continue  # a hint that cannot be checked at run time
        except ValidationError as error:
            faults = error.errors()
            bounds = [x for x in faults if x["type"].startswith(("greater_than", "less_than"))]
            fault = "is out of range" if bounds else "has the wrong kind of value"
            wanted = (bounds or faults)[0]["msg"].removeprefix("Input ")
            raise InputError(f"{key}={value!r} {fault}: it {wanted}.") from error


def parameters(target: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """In order, without `self`. A class that passes `**options` up also takes its bases'."""
    if isinstance(target, partial):
        return parameters(target.func)
    if not inspect.isclass(target):
        return dict(inspect.signature(target).parameters)
    found: dict[str, inspect.Parameter] = {}
    for layer in inspect.getmro(target):
        # Some classes, such as torchmetrics.Accuracy, take their arguments in __new__.
        in_new = "__new__" in vars(layer) and "__init__" not in vars(layer)
        constructor = layer.__new__ if in_new else layer.__init__  # type: ignore[misc]
        own = list(inspect.signature(constructor).parameters.values())[1:]
        found |= {p.name: p for p in own if p.name not in found}
        if all(p.kind is not p.VAR_KEYWORD for p in own):
            break
    return found


class _Call(partial[Any]):
    """Reports a bad setting in one line. A bug in the target keeps its traceback."""

    where: str

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.func(*self.args, *args, **self.keywords | kwargs)
        except (TypeError, ValueError, ModuleNotFoundError) as error:
            if not is_bad_setting(error, self.func, self.keywords | kwargs):
                raise
            raise InputError(f"In the {self.where} settings: {error}") from error


def is_bad_name(error: Exception) -> bool:
    """For an error while importing a `_target_`. False if the module was found, and crashed."""
    crashed = any(frame.name == "<module>" for frame in extract_tb(error.__traceback__))
    return isinstance(error, ModuleNotFoundError) or not crashed


def is_bad_setting(error: Exception, target: Any, settings: Mapping[str, Any]) -> bool:
    """For an error that was caught directly around `target(**settings)`."""
    frames, message = extract_tb(error.__traceback__)[1:], str(error)
    never_entered = not frames  # the arguments do not fit the signature
    module = sys.modules.get(getattr(target, "__module__", ""))
    if (
        isinstance(error, InputError)
        or never_entered
        or is_library(getattr(module, "__file__", ""))
    ):
        return True
    if unknown := re.search(r"unexpected keyword argument '(\w+)'", message):
        # A setting that each constructor has passed on to its base in **options.
        passed_on = all("**" in (frame.line or "") for frame in frames)
        return unknown[1] in settings and passed_on
    # A library refuses a setting by name and value: "dropout has to be between 0 and 1, but got 2".
    words = set(re.findall(r"[\w.+-]*\w", message))
    named = any(str(x) in words and words & {key, *key.split("_")} for key, x in settings.items())
    return isinstance(error, ValueError) and named and is_library(frames[-1].filename)

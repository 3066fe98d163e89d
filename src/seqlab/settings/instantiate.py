"""Call what a config's `_target_` names, after checking its values against the type hints.

This follows `hydra.utils.instantiate`, on plain values. That function would read a "${" in a label
or a prefix as an interpolation a second time, and hand out containers that checkpoints cannot hold.
"""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from seqlab.errors import InputError


def instantiate(node: Any, where: str, /, **offers: Any) -> Any:
    """Build `node`, found at the dotted key `where`, and all the targets nested in it.

    `offers` are things that no config can know, such as the size of the vocabulary. The target
    gets those that its signature names.
    """
    if isinstance(node, list):
        return [instantiate(item, f"{where}.{i}") for i, item in enumerate(node)]
    if not isinstance(node, dict):
        return node
    if "_target_" not in node:
        return {key: instantiate(value, f"{where}.{key}") for key, value in node.items()}

    target = locate(node, where)
    settings = {key: value for key, value in node.items() if key not in ("_target_", "_partial_")}
    check_types(settings, {name: p.annotation for name, p in _parameters(target).items()}, where)
    arguments = instantiate(settings, where) | accepted(target, offers)
    call = partial(_call, where, target, **arguments)
    return call if node.get("_partial_") else call()


def locate(node: Mapping[str, Any], where: str) -> Any:
    try:
        return pkgutil.resolve_name(node["_target_"])
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{where}._target_ names {node['_target_']}, which cannot be imported ({error}): "
            "mend the name, or install its package."
        ) from error


def accepted(target: Callable[..., Any], offers: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in offers.items() if name in _parameters(target)}


def check_types(settings: Mapping[str, Any], hints: Mapping[str, Any], where: str = "") -> None:
    for name, value in settings.items():
        hint = hints.get(name, inspect.Parameter.empty)
        items = value if isinstance(value, list) else [value]
        if hint is inspect.Parameter.empty or any(isinstance(item, dict) for item in items):
            continue
        try:
            adapter = TypeAdapter(hint, config=ConfigDict(arbitrary_types_allowed=True))
            # Not strict for a list, which may stand for a tuple.
            adapter.validate_python(value, strict=not isinstance(value, list))
        except PydanticUserError:
            continue  # a hint that cannot be checked at run time
        except ValidationError as error:
            wanted = error.errors()[0]["msg"].removeprefix("Input ")
            key = f"{where}.{name}".lstrip(".")
            raise InputError(
                f"{key}={value!r} has the wrong kind of value: it {wanted}."
            ) from error


def _parameters(target: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A class that passes `**options` up also takes what its bases take."""
    found: dict[str, inspect.Parameter] = {}
    for layer in inspect.getmro(target) if inspect.isclass(target) else [target]:
        own = inspect.signature(layer.__init__ if inspect.isclass(layer) else layer).parameters
        found = dict(own) | found
        if all(p.kind is not p.VAR_KEYWORD for p in own.values()):
            break
    return found


def _call(where: str, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        return target(*args, **kwargs)
    except (TypeError, ValueError, ModuleNotFoundError) as error:
        raise InputError(f"In the {where} settings: {error}") from error

"""A JSON Schema for a section of a config, from the signature of its `_target_`."""

import inspect
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError

from seqlab.settings.instantiate import hints_of, locate, parameters

Schema = dict[str, Any]

DEFERRED: Schema = {"type": "string", "pattern": r"\$\{|^\?\?\?$"}  # known only when it is resolved
NO_DEFAULT = inspect.Parameter.empty
# Keys that a section takes although no constructor names them.
ALSO_TAKEN = {"task": "^(predictor|data_module)$", "data": "_column$"}


def schema_of(node: Any, where: str, comments: Mapping[str, str]) -> Schema:
    """`node` is the composed config at the dotted key `where`. `comments` are by dotted key."""
    if not isinstance(node, dict):
        return {}
    nested = {key: schema_of(x, f"{where}.{key}", comments) for key, x in node.items()}
    if "_target_" not in node:
        return {"properties": described(nested, where, comments)}

    targets = [locate(node, where)]
    if _takes_any_key(targets[0]):  # an optimizer passes its further keys on to `inner`
        partials = (x for x in node.values() if isinstance(x, dict) and x.get("_partial_"))
        targets += [locate(x, where) for x in partials if "_target_" in x]
    properties: Schema = {"_target_": {"type": "string"}, "_partial_": {"type": "boolean"}}
    for target in reversed(targets):
        properties |= _arguments(target)
    # Only the signature decides which keys are valid, or a typo in the file would become valid.
    also = ALSO_TAKEN.get(where, "^$")
    for key, value in node.items():
        is_taken = key in properties or re.search(also, key)
        if is_taken and isinstance(value, dict) and "_target_" in value:
            properties[key] = nested[key]
        elif value is None and (kinds := properties.get(key, {}).get("anyOf")):
            # A run may fill in a null before it calls the constructor.
            properties[key] = properties[key] | {"anyOf": [*kinds, {"type": "null"}]}
    return {
        "type": ["object", "null"],
        "description": (inspect.getdoc(targets[0]) or "").partition("\n\n")[0],
        "properties": described(properties, where, comments),
        "patternProperties": {also: {}},
        "additionalProperties": where not in ALSO_TAKEN and _takes_any_key(targets[-1]),
    }


def described(properties: Schema, where: str, comments: Mapping[str, str]) -> Schema:
    """`properties`, with each key's YAML comment as the description that an editor shows."""

    def with_comment(key: str) -> Schema:
        comment = comments.get(f"{where}.{key}".lstrip("."))
        return properties[key] | ({"description": comment} if comment else {})

    return {key: with_comment(key) for key in properties}


def value_schema(hint: Any, default: Any = NO_DEFAULT) -> Schema:
    schema: Schema = {}
    if hint is not inspect.Parameter.empty:
        with suppress(PydanticUserError, SchemaError):  # then any value is taken
            adapter = TypeAdapter(hint, config=ConfigDict(arbitrary_types_allowed=True))
            typed = adapter.json_schema(schema_generator=_ObjectsAsSections)
            schema = {} if "$defs" in typed else {"anyOf": [*typed.get("anyOf", [typed]), DEFERRED]}
    with suppress(TypeError, ValueError):  # a default that JSON cannot hold is not shown
        schema["default"] = json.loads(json.dumps(default, allow_nan=False))
    return schema


class _ObjectsAsSections(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        """A config gives a Python object, such as a metric, as a section with a `_target_`."""
        return {"type": "object"}


@cache
def _arguments(target: Any) -> Schema:
    declared = parameters(target)
    starred = {x.name for x in declared.values() if x.kind in (x.VAR_KEYWORD, x.VAR_POSITIONAL)}
    return {
        name: value_schema(hint, declared[name].default if name in declared else NO_DEFAULT)
        for name, hint in hints_of(target).items()
        if name not in starred
    }


def _takes_any_key(target: Any) -> bool:
    """Whether it has `**options`, and so has each base class that it could pass them to."""
    bases: Any = getattr(target, "__mro__", ())
    layers = [base.__init__ for base in bases] or [target]
    signatures = (inspect.signature(layer).parameters.values() for layer in layers)
    return all(any(x.kind is x.VAR_KEYWORD for x in own) for own in signatures)

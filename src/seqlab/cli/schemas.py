"""Write a JSON Schema for each config file, and point the editor at them: `make schemas`.

A file is composed as a run would compose it, since its `_target_` may come from another file.
"""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode
from omegaconf import OmegaConf

from seqlab.cli.composing.config_folders import (
    config_folders,
    make_importable,
    users_first,
    with_primary,
)
from seqlab.cli.messages import explain
from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError
from seqlab.outputs.files import write_json
from seqlab.settings.json_schema import Schema, described, schema_of, value_schema
from seqlab.settings.project import current_project
from seqlab.settings.rules import PREDICT_TYPES, TRAIN_TYPES

COMMANDS = "train", "eval", "predict", "export"
TYPES = PREDICT_TYPES | Preprocessor.__annotations__ | TRAIN_TYPES
COMMENT = re.compile(r"^(\w+):.* # (.*)", re.MULTILINE)


class Composition(NamedTuple):
    command: str
    config: dict[str, Any]
    packages: dict[str, str]  # where each file lands, as in {"data/base": "data", "train": ""}

    def section_of(self, name: str) -> Any:
        node: Any = self.config
        for key in filter(None, self.packages[name].split(".")):
            node = (node or {}).get(key)
        return node


def make_schemas(folder: Path, folders: list[Path]) -> tuple[dict[str, Schema], list[str]]:
    """A schema for each file of `folder`, and a message for each file that cannot have one.

    The schemas are keyed by names such as trainer/cpu. `folders` come from `config_folders`.
    """
    ours, *users = folders
    # Of two files with one name, the one that Hydra finds first has to come last here.
    paths = {name: path for x in [ours, *reversed(users)] for name, path in _files(x).items()}
    names, found, faults = _files(folder), {}, []
    make_importable(folders)
    with users_first(folders), initialize_config_dir(str(ours), version_base="1.3"):
        compositions = {}
        for name in names:
            try:
                if choice := _choice(name):
                    compositions[name] = _compose(*choice)
            except Exception as error:
                faults.append(_fault(name, error))
    for name in names:
        try:
            if context := _context(name, compositions):
                found[name] = _schema(name, context, paths)
        except Exception as error:
            faults.append(_fault(name, error))
    return found, faults


def _files(folder: Path) -> dict[str, Path]:
    paths = sorted(folder.rglob("*.yaml"))
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in paths}


def _choice(name: str) -> tuple[str, list[str]] | None:
    """The command and the override that use a file. None for one that only other files include."""
    group, _, option = name.rpartition("/")
    if not group:
        return (name, []) if name in COMMANDS else None
    return None if group.endswith("/parts") else ("train", [f"{group}={option}"])


def _compose(command: str, overrides: list[str]) -> Composition:
    name, composed = with_primary(command, lambda x: (x, compose(x, overrides)))
    config: Any = OmegaConf.to_container(composed)
    loader = GlobalHydra.instance().config_loader()
    defaults = loader.compute_defaults_list(name, overrides, RunMode.RUN).defaults
    return Composition(command, config, {str(x.config_path): x.package or "" for x in defaults})


def _context(name: str, compositions: dict[str, Composition]) -> Composition | None:
    """Its own composition or, for a part such as data/base, one that gives it a `_target_`."""
    ordered = sorted(compositions.items(), key=lambda item: item[0] != name)
    using = [x for _, x in ordered if name in x.packages]
    complete = (x for x in using if "_target_" in (x.section_of(name) or {}))
    return next(complete, using[0] if using else None)


def _schema(name: str, context: Composition, paths: dict[str, Path]) -> Schema:
    comments = {
        f"{package}.{key}".lstrip("."): comment
        for file, package in context.packages.items()
        if file in paths
        for key, comment in COMMENT.findall(paths[file].read_text("utf-8"))
    }
    if where := context.packages[name]:
        schema = schema_of(context.section_of(name), where, comments)
    else:
        schema = _top_level(context, yaml.safe_load(paths[context.command].read_bytes()), comments)
    properties = schema.get("properties", {}) | {"defaults": _defaults_list(paths)}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **schema,
        "properties": properties,
    }


def _top_level(context: Composition, primary: dict[str, Any], comments: dict[str, str]) -> Schema:
    """The command's own settings, the sections of its groups, and what others refer to."""
    referred_to = re.findall(r"\$\{(\w+)", str(context.config))
    groups = (package.partition(".")[0] for package in context.packages.values() if package)
    properties = {x: schema_of(context.config.get(x), x, comments) for x in [*referred_to, *groups]}
    for key, default in primary.items():
        hint = Any if default in (None, "???") else type(default)
        properties[key] = value_schema(TYPES.get(key, hint), default)
    return {"properties": described(properties, "", comments), "additionalProperties": False}


def _defaults_list(paths: dict[str, Path]) -> Schema:
    options: dict[str, list[str | None]] = {}
    for name in paths:
        group, _, option = name.rpartition("/")
        if group and "/" not in group:
            options.setdefault(group, [None]).append(option)
    entries = {
        key: {"anyOf": [{"enum": names}, {"type": "array", "items": {"enum": names}}]}
        for group, names in options.items()
        for key in (f"override /{group}", f"/{group}@_global_.{group}")
    }
    return {"type": "array", "items": {"type": ["string", "object"], "properties": entries}}


def _fault(name: str, error: Exception) -> str:
    if (message := explain(error)) is None:
        raise error
    return f"{name}.yaml has no schema. {message}"


def _tell_editor(file: Path, mapping: dict[str, str]) -> None:
    """The user's other settings, and their other schemas, stay."""
    try:
        settings = json.loads(file.read_bytes()) if file.exists() else {}
    except ValueError as error:
        write_json(other := file.with_name("schemas.json"), {"yaml.schemas": mapping})
        raise InputError(
            f"{file} has comments or is not valid JSON, so it was left as it is: copy the "
            f"setting from {other} into it."
        ) from error
    earlier = settings.get("yaml.schemas", {})
    kept = {key: x for key, x in earlier.items() if not key.startswith("./.schemas/")}
    write_json(file, settings | {"yaml.schemas": kept | mapping})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("configs"))
    folder = parser.parse_args().folder
    try:
        schemas, faults = make_schemas(folder, config_folders(folder, current_project()))
        for name, schema in schemas.items():
            write_json(Path(".schemas", f"{name}.json"), schema)
        mapping = {f"./.schemas/{x}.json": f"{folder.as_posix()}/{x}.yaml" for x in schemas}
        _tell_editor(Path(".vscode", "settings.json"), mapping)
    except InputError as error:
        sys.exit(f"Error: {error}")
    print(f"Wrote {len(schemas)} schemas to .schemas/, and listed them in .vscode/settings.json.")
    if faults:
        sys.exit("\n".join(f"Error: {fault}" for fault in faults))


if __name__ == "__main__":
    main()

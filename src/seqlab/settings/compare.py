"""Resolved configs: walk, compare and rewrite them, and lay one over another."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from seqlab.settings.rules import WRITERS

Config = dict[str, Any]  # resolved and nested, as in config.yaml
Settings = dict[str, Any]  # under dotted keys
FOLDER = "${output_dir}"

UNSET = "???"  # stands for "as in the checkpoint"


def flatten(node: Mapping[str, Any], prefix: str = "") -> Settings:
    flat: Settings = {}
    for key, value in node.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def differences(old: Settings, new: Settings) -> dict[str, tuple[Any, Any]]:
    pairs = {key: (old.get(key), new.get(key)) for key in old | new}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def without_nulls(settings: Settings) -> Settings:
    """A setting that is null is the same as one that is missing."""
    return {key: value for key, value in settings.items() if value is not None}


def walk(node: Any, where: str = "", key: str = "") -> Iterator[tuple[str, str, Any]]:
    """Each section, list and value of a config, with its dotted name and its own key.

    For example ("model.width", "width", 64). The items of a list have the name of their list.
    """
    yield where, key, node
    if isinstance(node, dict):
        for name, child in node.items():
            yield from walk(child, f"{where}.{name}".lstrip("."), str(name))
    elif isinstance(node, list | tuple):
        for item in node:
            yield from walk(item, where, key)


def map_values(
    node: Any, change: Callable[[str, str, Any], Any], where: str = "", key: str = ""
) -> Any:
    """A copy with `change(where, key, value)` in place of each node, from the top down."""
    node = change(where, key, node)
    if isinstance(node, dict):
        return {
            name: map_values(child, change, f"{where}.{name}".lstrip("."), str(name))
            for name, child in node.items()
        }
    if isinstance(node, list | tuple):
        return [map_values(item, change, where, key) for item in node]
    return node


def map_texts(node: Any, change: Callable[[str], str]) -> Any:
    def change_text(where: str, key: str, value: Any) -> Any:
        return change(value) if isinstance(value, str) else value

    return map_values(node, change_text)


def portable(config: dict[str, Any]) -> dict[str, Any]:
    """The same config, whatever folder it runs in."""
    folder = config["output_dir"]

    def moved(text: str) -> str:
        inside = text == folder or text.startswith(f"{folder}/")
        return FOLDER + text.removeprefix(folder) if inside else text

    writers = {key: map_texts(config[key], moved) for key in WRITERS if key in config}
    return config | writers | {"output_dir": FOLDER}


def in_folder(config: Config, folder: object) -> Config:
    """The sections that write, for a run in `folder`."""
    moved = portable(config)
    keys = [key for key in ("output_dir", *WRITERS) if key in config]
    return {key: map_texts(moved[key], lambda x: x.replace(FOLDER, str(folder))) for key in keys}


def override_key(override: str) -> str:
    """optimizer.lr, for "+optimizer.lr=0.1"."""
    return override.partition("=")[0].lstrip("+~")


def is_for_hydra(override: str) -> bool:
    """As hydra/launcher=parallel is, which changes how jobs are started and not what they do."""
    return override_key(override).startswith(("hydra.", "hydra/"))


def within(key: str, *names: str) -> bool:
    """Whether `key` is one of `names`, or lies below one."""
    return any(key == name or key.startswith(f"{name}.") for name in names)


def merge(stored: Config, given: Config, whole: bool = False) -> Config:
    """`given`, with the stored value in place of each `UNSET`, and of each key that it lacks.

    A section that names a class is `whole`: it lacks a key because that class does not take it.
    """
    whole = whole or "_target_" in given
    merged = {} if whole else dict(stored)
    for key, value in given.items():
        if isinstance(value, dict):
            old = stored.get(key)
            inner = merge(old if isinstance(old, dict) else {}, value, whole)
            # A section whose keys are all unset, and that was not stored, is left out.
            merged |= {key: inner} if inner or not value else {}
        elif value != UNSET:
            merged[key] = value
        elif key in stored:
            merged[key] = stored[key]
    return merged


def left_open(section: Config, *keys: str) -> Config:
    """`section` with these keys `UNSET`, so that `merge` takes them from the checkpoint."""
    return section | dict.fromkeys(keys, UNSET)

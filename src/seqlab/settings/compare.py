"""Compare and rewrite resolved configs."""

from collections.abc import Callable, Mapping
from typing import Any

Config = dict[str, Any]  # resolved and nested, as in config.yaml
Settings = dict[str, Any]  # under dotted keys
WRITERS = "trainer", "callbacks", "logger"  # the sections that write into the run's folder
ABOUT_LOADING = "trust_checkpoint", "base_path"  # these change nothing that a run computes
FOLDER = "${output_dir}"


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


def map_texts(node: Any, change: Callable[[str], str]) -> Any:
    if isinstance(node, dict):
        return {key: map_texts(value, change) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [map_texts(item, change) for item in node]
    return change(node) if isinstance(node, str) else node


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


def within(key: str, *names: str) -> bool:
    """Whether `key` is one of `names`, or lies below one."""
    return any(key == name or key.startswith(f"{name}.") for name in names)

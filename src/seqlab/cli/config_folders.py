"""Where configs are looked for: the project's own folder, then the user's `--config-dir`."""

import sys
from pathlib import Path

from seqlab.errors import InputError

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the configs inside the package; a checkout has them at its top.
CONFIGS = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parents[1] / "configs"


def config_folders(extra: str | Path | None) -> list[Path]:
    if extra is None or (folder := Path(extra).expanduser().resolve()) == CONFIGS:
        return [CONFIGS]
    if not folder.is_dir():
        raise InputError(f"There is no config folder at {folder}: check --config-dir.")
    for path in folder.glob("*/*.yaml"):
        if (CONFIGS / path.relative_to(folder)).exists():
            raise InputError(
                f"{path} has the name of a built-in config, which Hydra would use in its place: "
                "rename it."
            )
    return [CONFIGS, folder]


def make_importable(folders: list[Path]) -> None:
    """The user's Python files lie in their config folder, or in the one above it."""
    for folder in folders[1:]:
        sys.path += [str(path) for path in (folder, folder.parent) if str(path) not in sys.path]

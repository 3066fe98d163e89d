"""Where configs are looked for: the user's `--config-dir`, and the project's own folder."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin

from seqlab.errors import InputError

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the configs inside the package; a checkout has them at its top.
CONFIGS = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parents[1] / "configs"


def config_folders(extra: str | Path | None) -> list[Path]:
    if extra is None or (folder := Path(extra).expanduser().resolve()) == CONFIGS:
        return [CONFIGS]
    if not folder.is_dir():
        raise InputError(f"There is no config folder at {folder}: check --config-dir.")
    return [CONFIGS, folder]


class _UsersFirst(SearchPathPlugin):
    folders: ClassVar[list[Path]] = []

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for folder in self.folders:
            search_path.prepend("user", f"file://{folder}", SearchPathQuery(provider="main"))


@contextmanager
def users_first(folders: list[Path]) -> Iterator[None]:
    """Have Hydra prefer the user's config to a built-in one of the same name.

    By itself it does the opposite, so each config that we add would hide one of somebody's.
    """
    Plugins.instance().register(_UsersFirst)
    before, _UsersFirst.folders = _UsersFirst.folders, folders[1:]
    try:
        yield
    finally:
        _UsersFirst.folders = before


def make_importable(folders: list[Path]) -> None:
    """The user's Python files lie in their config folder, or in the one above it."""
    for folder in folders[1:]:
        sys.path += [str(path) for path in (folder, folder.parent) if str(path) not in sys.path]

"""Where configs are looked for: in `--config-dir`, then in a thin project, then among ours."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, TypeVar

from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.plugins import Plugins
from hydra.errors import ConfigCompositionException
from hydra.plugins.search_path_plugin import SearchPathPlugin

from seqlab.errors import InputError
from seqlab.settings.project import configs_of, package_folder

PACKAGE = Path(__file__).resolve().parents[1]
Result = TypeVar("Result")


CONFIGS = configs_of(PACKAGE)


def config_folders(extra: str | Path | None, project: str | None = None) -> list[Path]:
    """Our own folder, and then the user's in the order in which they are searched."""
    folders = [CONFIGS]
    if extra is not None:
        if not (folder := Path(extra).expanduser().resolve()).is_dir():
            raise InputError(f"There is no config folder at {folder}: check --config-dir.")
        folders.append(folder)
    if project is not None:
        folders.append(configs_of(package_folder(project)))
    return list(dict.fromkeys(folders))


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


def with_primary(name: str, compose: Callable[[str], Result]) -> Result:
    """`compose(name)`. Hydra takes `data=` only if exactly one file has `data` among its defaults.

    A task's YAML has it. For a model without a task, train_module.yaml does.
    """
    try:
        return compose(name)
    except ConfigCompositionException as error:
        if name != "train" or "Could not override 'data'" not in str(error):
            raise
    return compose("train_module")


def make_importable(folders: list[Path]) -> None:
    """The user's Python files lie in their config folder, or in the one above it."""
    for folder in folders[1:]:
        sys.path += [str(path) for path in (folder, folder.parent) if str(path) not in sys.path]

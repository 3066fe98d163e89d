"""Compose a config, and say what it was composed from.

Configs are looked for in `--config-dir`, then in a thin project, then among ours.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from hydra import compose, initialize_config_dir
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import ConfigCompositionException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig

from seqlab.errors import InputError
from seqlab.settings.compare import (
    flatten,
)
from seqlab.settings.project import configs_of, package_folder

PACKAGE = Path(__file__).resolve().parents[2]
Result = TypeVar("Result")


CONFIGS = configs_of(PACKAGE)
LINK = re.compile(r"\$\{([\w.]+)\}")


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


def choices_in(overrides: list[str], folders: list[Path]) -> list[str]:
    """The overrides that pick a file from a group, other than one that only sets up a sweep."""
    groups = {path.name for folder in folders for path in folder.glob("*/")}
    groups -= {"hydra", "hparams_search"}
    return [x for x in overrides if re.split("[=@]", x.lstrip("+~"))[0] in groups]


def links_in(raw: dict[str, Any]) -> dict[str, str]:
    """The settings of an unresolved config that are another's value, as `${monitor}` is."""
    found = {key: LINK.fullmatch(x) for key, x in flatten(raw).items() if isinstance(x, str)}
    return {key: match[1] for key, match in found.items() if match}


def made_from_seed(raw: dict[str, Any]) -> list[str]:
    """The settings of an unresolved config that hold ${seed}, or a setting that does."""
    used = {key: set(LINK.findall(str(value))) for key, value in flatten(raw).items()}
    found = ["seed"]
    for source in found:  # which grows on the way
        found += [key for key, sources in used.items() if source in sources and key not in found]
    return found[1:]


def composed(
    name: str, overrides: list[str], folders: list[Path], with_hydra: bool = False
) -> DictConfig:
    """As a command would compose it, where --config-dir has named `folders`."""
    quoted = (QuotedString(f"file://{x}", Quote.single).with_quotes() for x in folders[1:])
    overrides = [*overrides, f"hydra.searchpath=[{','.join(quoted)}]"]
    with users_first(folders), initialize_config_dir(str(folders[0]), version_base="1.3"):
        return with_primary(name, lambda x: compose(x, overrides, return_hydra_config=with_hydra))

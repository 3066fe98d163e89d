"""Apply the table in `aliases.py` as modules are imported, so that no other file mentions it."""

import pkgutil
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from seqlab.compat.aliases import ALIASES


def install() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in ALIASES:
            return ModuleSpec(name, _MovedModule())
        if name not in _NAMES or (spec := PathFinder.find_spec(name, path)) is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_add_aliases(module: ModuleType) -> None:
            execute(module)
            _add_aliases(module, _NAMES[name])

        loader.exec_module = execute_and_add_aliases
        return spec


class _MovedModule(Loader):
    def exec_module(self, module: ModuleType) -> None:
        """Both paths then give one module object, so patching either patches both."""
        sys.modules[module.__name__] = import_module(ALIASES[module.__name__])


def _add_aliases(module: ModuleType, aliases: dict[str, str]) -> None:
    def find(old: str) -> Any:
        """Only on first use, since the new place may import this module."""
        if old not in aliases:
            raise AttributeError(f"module {module.__name__!r} has no attribute {old!r}")
        new = aliases[old]
        return pkgutil.resolve_name(new) if ":" in new else getattr(module, new)

    vars(module)["__getattr__"] = find
    for old, new in aliases.items():
        class_name, _, attribute = old.partition(".")
        if not attribute:
            continue
        owner = getattr(module, class_name)
        if ":" in new:
            setattr(owner, attribute, pkgutil.resolve_name(new))
        elif callable(vars(owner).get(new)):
            _alias_method(owner, attribute, new)
        else:
            _alias_attribute(owner, attribute, new)
    for name, prepare in aliases.items():
        if name.endswith("(subclasses)"):
            owner = getattr(module, name.removesuffix("(subclasses)"))
            _on_each_subclass(owner, pkgutil.resolve_name(prepare))


def _alias_method(owner: type, old: str, new: str) -> None:
    """A subclass that overrides the method under either name overrides it under both."""

    def copy(cls: type) -> None:
        for defined, other in (old, new), (new, old):
            if defined in vars(cls) and other not in vars(cls):
                setattr(cls, other, vars(cls)[defined])

    copy(owner)
    _on_each_subclass(owner, copy)


def _alias_attribute(owner: Any, old: str, new: str) -> None:
    """A property alone would not do: nn.Module stores a submodule without calling its setter."""
    set_attribute = owner.__setattr__
    owner.__setattr__ = lambda self, name, x: set_attribute(self, new if name == old else name, x)
    setattr(owner, old, property(lambda self: getattr(self, new)))


def _on_each_subclass(owner: Any, prepare: Callable[[type], None]) -> None:
    earlier = vars(owner).get("__init_subclass__")

    def __init_subclass__(cls: type, **options: Any) -> None:
        if earlier:
            earlier.__func__(cls, **options)
        else:
            super(owner, cls).__init_subclass__(**options)
        prepare(cls)

    owner.__init_subclass__ = classmethod(__init_subclass__)


def _names_by_module() -> dict[str, dict[str, str]]:
    """Under the path that each module has today."""
    found: dict[str, dict[str, str]] = {}
    for old, new in ALIASES.items():
        module, _, name = old.partition(":")
        if name:
            found.setdefault(ALIASES.get(module, module), {})[name] = new
    return found


_NAMES = _names_by_module()

"""Which code and which values turn a module's outputs into its scores.

seqlab-try refuses an edit to these, and has to allow one to the model, often in the same file. So
this starts at the methods that score, and follows each name that they use, but not into the model.
"""

import ast
import inspect
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from torch import Tensor, nn
from xxhash import xxh3_64_hexdigest

from seqlab.settings.code import digest_of_text, is_library

Definition = ast.FunctionDef | ast.Lambda

SCORING_HOOKS = [
    hook.format(stage)
    for stage in ("validation", "test")
    for hook in ("{}_step", "on_{}_batch_end", "on_{}_epoch_end", "on_{}_end")
]


def scoring_digests(
    module: nn.Module,
    model: Sequence[str],
    direction: str,
    hooks: Sequence[str] = (),
    stops: Sequence[str] = (),
) -> dict[str, str]:
    """By name. `model` are the methods that give the outputs, and `hooks` further ones that score.

    The methods that `model` call belong to the model too. Those in `stops` are just not followed.
    """
    of_model = CodeReached(module).follow(model).methods
    reached = CodeReached(module, {*model, *of_model, *stops}, skips_losses=direction == "max")
    return reached.follow([*SCORING_HOOKS, *hooks]).digests()


@dataclass
class CodeReached:
    """All that some methods of `module` lead to, except through the methods in `stops`."""

    module: nn.Module
    stops: Collection[str] = ()
    # A step often serves training too. Its `loss = ...` is no part of a figure such as accuracy.
    skips_losses: bool = False

    def __post_init__(self) -> None:
        self.parts: dict[str, list[str]] = {}  # by name: digests of code, and values
        self.methods: set[str] = set()
        self.texts: set[str] = set()  # the string constants in that code
        self._seen: dict[tuple[str, int], Any] = {}

    def follow(self, methods: Iterable[str]) -> "CodeReached":
        for name in methods:
            self._add_attribute([name])
        return self

    def digests(self) -> dict[str, str]:
        return {name: digest_of_value(sorted(x)) for name, x in self.parts.items()}

    def _add_attribute(self, path: list[str]) -> None:
        """For `self.a.b`, `path` is [a, b]."""
        name = path[0]
        if name in self.stops:
            return
        if name == "hparams":
            return self._add_global(".".join(path[:2]), getattr(self.module, name), path[1:])
        # Each class that defines it, since a method may call super().
        defined = [vars(kind)[name] for kind in type(self.module).__mro__ if name in vars(kind)]
        if not any(map(_function_of, defined)):
            is_computed = defined and isinstance(defined[0], property)
            return self._add(
                f"self.{name}", None if is_computed else getattr(self.module, name, None)
            )
        self.methods.add(name)
        for function in filter(None, map(_function_of, defined)):
            self._add_function(name, function, is_method=True)

    def _add_global(self, name: str, value: Any, path: list[str]) -> None:
        """`path` has the attributes that follow the name, as in `helpers.accuracy`."""
        while path:
            if self._is_own_class(value):
                return self._add_attribute(path)  # `Net.step` is `self.step`
            members = vars(value) if isinstance(value, ModuleType) else value
            if not isinstance(members, Mapping) or path[0] not in members:
                break
            value, path = members[path[0]], path[1:]
        if not (value is os.environ or self._is_own_class(value)):
            self._add(name, value)

    def _is_own_class(self, value: Any) -> bool:
        return any(value is kind for kind in type(self.module).__mro__)

    def _add(self, name: str, value: Any, key: str = "") -> None:
        """`key` is the place of `value` within what `name` stands for."""
        if isinstance(value, str | int | float | re.Pattern):
            return self.parts.setdefault(name, []).append(f"{key}={value!r}")
        if (name, id(value)) in self._seen:
            return
        self._seen[name, id(value)] = value  # kept, so that no other object gets its id
        if function := _function_of(value):
            self._add_function(name, function)
        elif isinstance(value, partial):
            self._add(name, [value.func, value.args, value.keywords], key)
        elif isinstance(value, type):
            for kind in value.__mro__:
                for member in filter(None, map(_function_of, vars(kind).values())):
                    self._add_function(name, member)
        elif isinstance(value, Mapping | list | tuple | set | frozenset):
            ordered = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            for place, item in value.items() if isinstance(value, Mapping) else enumerate(ordered):
                self._add(name, item, f"{key}.{place}")
        elif isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
            self._add(name, digest_of_value(value.tolist()), key)
        elif _is_a_metric_or_criterion(value):
            public = {x: item for x, item in vars(value).items() if not x.startswith("_")}
            inner = [getattr(value, x, None) for x in ("_modules", "_buffers")]
            self._add(
                name, [type(value).__name__, type(value), public | {"training": 0}, inner], key
            )

    def _add_function(self, name: str, function: FunctionType, is_method: bool = False) -> None:
        if ("", id(function)) in self._seen or (node := _definition(function)) is None:
            return
        self._seen["", id(function)] = function
        if self.skips_losses:
            node = _without_losses(node)
        self.parts.setdefault(name, []).append(digest_of_text(ast.unparse(node).encode()))
        self.texts |= {str(x.value) for x in ast.walk(node) if isinstance(x, ast.Constant)}
        for first, *path in _dotted_names(node):
            if first in ("self", "cls"):
                if is_method and path:
                    self._add_attribute(path)
            elif first not in function.__code__.co_varnames and first in function.__globals__:
                self._add_global(".".join([first, *path]), function.__globals__[first], path)


def digest_of_value(value: Any) -> str:
    return xxh3_64_hexdigest(ascii(value).encode())


def _is_a_metric_or_criterion(value: Any) -> bool:
    """A module with weights is part of the model."""
    if isinstance(value, nn.ModuleDict | nn.ModuleList) and any(
        map(_is_a_metric, value.children())
    ):
        return True
    if isinstance(value, nn.Module):
        return _is_a_metric(value) or not [*value.parameters()]
    return _is_a_metric(value) or _acts_as_a_function(value)


def _acts_as_a_function(value: Any) -> bool:
    """An object with `__call__`, unless it holds a model, as a predictor does."""
    if not callable(value) or inspect.isroutine(value) or not hasattr(value, "__dict__"):
        return False
    return not any(isinstance(x, nn.Module) for x in vars(value).values())


def _is_a_metric(value: Any) -> bool:
    return hasattr(type(value), "compute") and hasattr(value, "__dict__")


def _function_of(value: Any) -> FunctionType | None:
    """Of a method, a property or a decorated function, unless it is a library's."""
    if isinstance(value, property):
        value = value.fget
    if inspect.isroutine(value) and isinstance(value := inspect.unwrap(value), FunctionType):
        return None if is_library(value.__code__.co_filename) else value
    return None


def _definition(function: FunctionType) -> Definition | None:
    """None for one without a file, such as the `__init__` of a dataclass."""
    code = function.__code__
    file = Path(code.co_filename)
    return _definitions(file.read_bytes()).get(code.co_firstlineno) if file.is_file() else None


@lru_cache(maxsize=64)
def _definitions(source: bytes) -> dict[int, Definition]:
    """By their first line, which is that of a decorator if there is one."""
    found: dict[int, Definition] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, Definition):
            found.setdefault(
                min(x.lineno for x in [node, *getattr(node, "decorator_list", [])]), node
            )
    return found


def _dotted_names(node: ast.AST) -> Iterator[list[str]]:
    """As [self, hparams, k] for `self.hparams.k`. Type annotations are left out."""
    if isinstance(node, ast.Name | ast.Attribute) and re.fullmatch(r"[\w.]+", ast.unparse(node)):
        yield ast.unparse(node).split(".")
        return
    hints = getattr(node, "annotation", None), getattr(node, "returns", None)
    for child in ast.iter_child_nodes(node):
        if child not in hints:
            yield from _dotted_names(child)


def _without_losses(node: Definition) -> Definition:
    """Unchanged if the rest computes with a loss, as `-loss` does for a likelihood."""
    rest: Definition = _LossRemover().visit(ast.parse(ast.unparse(node)))
    sums = (x for x in ast.walk(rest) if isinstance(x, ast.BinOp | ast.UnaryOp))
    return node if any(_is_a_loss(y) for x in sums for y in ast.iter_child_nodes(x)) else rest


class _LossRemover(ast.NodeTransformer):
    def visit_Assign(self, node: ast.Assign) -> ast.Assign | None:
        return None if all(map(_is_a_loss, node.targets)) else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AugAssign | None:
        assigned, *_ = ast.iter_child_nodes(node)
        return None if _is_a_loss(assigned) else node


def _is_a_loss(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and "loss" in node.id.split("_")

"""Choose parameters by name: to freeze them, and to give them rates and decays of their own."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from torch import Tensor, nn

from seqlab.errors import InputError
from seqlab.ranges import NonNegativeFloat
from seqlab.settings.instantiate import check_types

log = logging.getLogger(__name__)

Group = dict[str, Any]  # as torch's optimizers take it: "params", and settings such as "lr"
Patterns = str | Sequence[str]
DEFAULT = "default"  # the group of the parameters that no pattern matches
RULE_TYPES = {"match": str | list[str], "lr": NonNegativeFloat, "weight_decay": NonNegativeFloat}


def parameter_names(task: nn.Module) -> dict[str, Tensor]:
    """The model's parameters as the model names them, and the task's own. Tied ones occur twice."""
    found = task.named_parameters(remove_duplicate=False)
    return {name.removeprefix("model."): parameter for name, parameter in found}


def matching(task: nn.Module, patterns: Patterns, setting: str) -> set[Tensor]:
    """A pattern matches a parameter's name, or that of a module above it. `*` matches any text."""
    names, found = parameter_names(task), set[Tensor]()
    for pattern in map(str, [patterns] if isinstance(patterns, str) else patterns):
        forms = pattern, f"{pattern.rstrip('.')}.*"
        hits = {x for name, x in names.items() if any(fnmatchcase(name, f) for f in forms)}
        if not hits:
            modules = dict.fromkeys(".".join(name.split(".")[:-1][:3]) or name for name in names)
            raise InputError(
                f"The pattern {pattern!r} in {setting} matches no parameter. Their names start "
                f"with {', '.join(modules):.600}."
            )
        found |= hits
    return found


def freeze(task: nn.Module, patterns: Patterns | None) -> None:
    """Before DDP wraps the model, since it waits for a gradient of each trainable parameter."""
    frozen = matching(task, patterns or [], "freeze")
    for parameter in frozen:
        parameter.requires_grad_(False)
    if frozen and not any(parameter.requires_grad for parameter in task.parameters()):
        raise InputError(f"freeze={patterns} leaves no parameter to train: narrow the patterns.")
    if frozen:
        sizes = (sum(x.numel() for x in part) for part in (frozen, task.parameters()))
        log.info("Frozen: %d of %d weights.", *sizes)


def by_pattern(
    task: nn.Module, parameters: Iterable[Tensor], rules: Mapping[str, Mapping[str, Any] | None]
) -> list[Group]:
    """A parameter joins the first group that matches it. The default group comes first."""
    rest, groups = list(parameters), []
    for name, rule in rules.items():
        where = f"optimizer.groups.{name}"
        if rule is None:  # switched off by an override
            continue
        if name == DEFAULT or not isinstance(rule, Mapping) or "match" not in rule:
            raise InputError(
                f"{where} needs a pattern, and a name other than {DEFAULT}, as in "
                "encoder: {match: blocks, lr: 1.0e-5}."
            )
        check_types(rule, RULE_TYPES, where)
        matched = matching(task, rule["match"], f"{where}.match")
        members, rest = [x for x in rest if x in matched], [x for x in rest if x not in matched]
        if not members:
            raise InputError(
                f"All that {where} matches is frozen or in an earlier group: remove it, or move "
                "it up."
            )
        settings = {key: value for key, value in rule.items() if key != "match"}
        groups.append({"params": members, "name": str(name), **settings})
    return [{"params": rest, "name": DEFAULT}, *groups] if rest else groups


def by_layer(task: nn.Module, groups: list[Group], lr: float, decay: float) -> list[Group]:
    """Layer-wise rate decay (Clark et al., 2020): each layer gets `decay` times the next one's."""
    depths, top = _depths(task)
    labels = {0: "embeddings", top: "head"}
    split = []
    for group in groups:
        for depth in sorted({depths[x] for x in group["params"]}, reverse=True):
            name = f"{group['name']}/{labels.get(depth, f'layer{depth - 1}')}"
            members = [x for x in group["params"] if depths[x] == depth]
            rate = group.get("lr", lr) * decay ** (top - depth)
            split.append(group | {"params": members, "name": name, "lr": rate})
    return split


def _depths(task: nn.Module) -> tuple[dict[Tensor, int], int]:
    """0 for the embeddings, 1 to L for the layers, and L + 1, which is also returned, for the head.

    The layers are the members of the outermost `nn.ModuleList`s, in the order of their definition.
    """
    depths: dict[Tensor, int] = {}
    layers = 0

    def visit(module: nn.Module) -> None:
        nonlocal layers
        for child in module.children():
            if isinstance(child, nn.ModuleList):
                for layer in (x for x in child if list(x.parameters())):
                    layers += 1
                    depths.update({x: depths.get(x, layers) for x in layer.parameters()})
            else:
                visit(child)
        # Between two stacks, a parameter goes with the next layer; after the last, with the head.
        is_input = isinstance(module, nn.Embedding | nn.EmbeddingBag) or not layers
        for parameter in module.parameters(recurse=False):
            depths.setdefault(parameter, 0 if is_input else layers + 1)

    visit(task)
    if not layers:
        raise InputError(
            "layer_decay needs a model that keeps its layers in an nn.ModuleList: for this one, "
            "use optimizer.groups."
        )
    return depths, layers + 1

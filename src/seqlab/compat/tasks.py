"""Tasks of version 0.1, which override `loss`, `measures` and `counts` and set `learns_from`.

They train as they did. Where that drops a term or trains one twice, they are warned.
"""

import logging
from collections.abc import Iterator
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from seqlab.compat.data import fields_for
from seqlab.contracts import Logged, Loss, Terms, Units
from seqlab.data.schema import reference_name
from seqlab.errors import InputError

log = logging.getLogger(__name__)

HOOKS = "loss", "measures", "counts"
RELEASED_LOSSES = "Classification.losses", "Seq2Seq.losses", "Pretraining.losses"
MARK = "_overrides_released_hooks"


class Objective(Protocol):
    def training_terms(self, batch: Any) -> Terms: ...

    def units(self, batch: Any) -> Units: ...

    def trained_parameters(self) -> list[nn.Parameter]: ...


def objective_of(task: Any) -> Objective:
    """The task itself, unless it is written for version 0.1."""
    is_released = getattr(task, MARK, False) or any(hook in vars(task) for hook in HOOKS)
    return _ReleasedObjective(task) if is_released else task


def prepare_subclass(cls: Any) -> None:
    """Give a task written for either version the attributes of the other."""
    own = vars(cls)
    if "learns_from" in own:
        cls.fields = fields_for(cls.learns_from)
        cls.shared_settings = ("next_sentence",)
        cls.fixed_settings = "next_sentence", "frequency_bias"
    elif "fields" in own or not hasattr(cls, "learns_from"):
        cls.learns_from = reference_name(cls.fields)

    overrides_a_hook = any(_is_users(cls, hook) for hook in HOOKS)
    if overrides_a_hook and "losses" in own and not any(hook in own for hook in HOOKS):
        raise InputError(
            f"{cls.__name__} overrides losses, but it would not be called: a base class "
            f"overrides one of {', '.join(HOOKS)}. Move that code to losses too."
        )
    # Its own training_step may look up `window.weights` under the released names.
    own_step = _is_users(cls, "training_step") and cls.losses.__qualname__ in RELEASED_LOSSES
    setattr(cls, MARK, overrides_a_hook or own_step)


def _is_users(cls: type, hook: str) -> bool:
    function = getattr(cls, hook)
    is_ours = getattr(function, "__module__", "") == __name__
    return not is_ours and getattr(function, "__qualname__", "") not in (
        "Task.loss",
        "TrainingModule.training_step",
    )


class _ReleasedObjective:
    """Each name in `counts` is a unit of its own, and the measure of that name is trained."""

    def __init__(self, task: Any) -> None:
        self.task = task

    def trained_parameters(self) -> list[nn.Parameter]:
        """Not the task's own, which may be a teacher that was never detached."""
        return [parameter for parameter in self.task.model.parameters() if parameter.requires_grad]

    def units(self, batch: Any) -> Units:
        counts: Units = self.task.counts(batch)
        return counts | {"token": counts.get("tokens", 0)}

    def training_terms(self, batch: Any) -> Terms:
        measures = {name: torch.as_tensor(x) for name, x in self.task.measures(batch).items()}
        counted = self.task.accumulation.units or {"loss": 1}
        if not vars(self.task).get("_checked_measures"):
            self.task._checked_measures = True
            for fault in _faults(self.task, measures, counted):
                log.warning("%s: %s", type(self.task).__name__, fault)
        return {
            name: Loss(x, per=name) if name in counted else Logged(x)
            for name, x in measures.items()
        }


def _faults(task: Any, measures: dict[str, Tensor], counted: Units) -> Iterator[str]:
    trained = {name: x for name, x in measures.items() if name in counted}
    inputs = {name: _computed_from(x) for name, x in trained.items()}
    remedy = "Return each term once from losses(), as docs/extending.md shows."
    for name, value in measures.items():
        within = [x for x in trained if x != name and value.grad_fn in inputs[x]]
        if name in trained and within:
            yield (
                f"{name!r} is trained twice: as a part of {within[0]!r}, and again at full weight, "
                f"because counts() names it. {remedy}"
            )
        is_their_sum = name == "loss" and _is_close(value, sum(trained.values()))
        if name not in trained and value.requires_grad and not (within or is_their_sum):
            yield (
                f"{name!r} is logged but not trained: counts() does not name it, and no trained "
                f"term is computed from it. {remedy} If it is only for the log, detach() it."
            )
    reached = {getattr(node, "variable", None) for nodes in inputs.values() for node in nodes}
    reached -= set(task.model.parameters())
    if outside := [name for name, parameter in task.named_parameters() if parameter in reached]:
        yield f"its parameter {outside[0]} is not trained, since it is outside the model. {remedy}"
    if type(task).measures is measures_by_term and _is_users(type(task), "loss"):
        yield f"its loss() is not trained, since measures() does not call it. {remedy}"


def _computed_from(value: Tensor) -> set[Any]:
    """The nodes of the autograd graph behind `value`."""
    found, waiting = set(), [value.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in found:
            found.add(node)
            waiting += [parent for parent, _ in node.next_functions]
    return found


def _is_close(value: Tensor, other: Any) -> bool:
    return bool(
        torch.isclose(value.float(), torch.as_tensor(other).to(value).float(), equal_nan=True)
    )


# The released methods of the built-in tasks, which subclasses reach through super().


def measures(task: Any, batch: Any) -> dict[str, Tensor]:
    return {"loss": task.loss(batch)}


def counts_by_example(task: Any, batch: Any) -> Units:
    units = task.units(batch)
    return {"tokens": units["token"], "loss": units["example"]}


def counts_by_setting(task: Any, batch: Any) -> Units:
    units = task.units(batch)
    unit = "target_token" if task.loss_per == "token" else "example"
    return {"tokens": units["token"], "loss": units[unit]}


def measures_by_term(task: Any, batch: Any) -> dict[str, Tensor]:
    terms = task.losses(batch)
    total = torch.stack([x.value for x in terms.values() if isinstance(x, Loss)]).sum()
    return {"loss": total} | {name: term.value for name, term in terms.items()}


def counts_by_term(task: Any, batch: Any) -> Units:
    units = task.units(batch)
    return {
        "tokens": units["token"],
        "mlm_loss": units["masked_token"],
        "nsp_loss": units["example"],
    }

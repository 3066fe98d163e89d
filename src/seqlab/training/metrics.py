"""Build, update and compute the torchmetrics objects that `task.metrics` lists."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import UnionType
from typing import Any, Union, get_args, get_origin

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor
from torchmetrics import Metric, MetricCollection

from seqlab.contracts import Direction
from seqlab.errors import InputError
from seqlab.settings.instantiate import accepted_kwargs
from seqlab.training.ranks import from_all_ranks
from seqlab.training.terms import TOTAL

HALF_PRECISION = torch.float16, torch.bfloat16

# A list of built-in names, Metrics and {name: Metric}, or one such entry.
MetricsSetting = Sequence[Any] | Mapping[str, Any] | None
# By name, a metric's class. None stands for a figure that the task reports anyway.
NamedMetrics = Mapping[str, Callable[..., Metric] | None]


class FullPrecisionMetrics(Callback):
    """`precision=bf16-true` converts the metrics too, whose sums would then keep three digits."""

    def on_validation_start(self, trainer: Trainer, task: LightningModule) -> None:
        for module in task.modules():
            states = module.metric_state.values() if isinstance(module, Metric) else []
            if any(isinstance(x, Tensor) and x.dtype in HALF_PRECISION for x in states):
                module.to(torch.float32)

    on_test_start: Any = on_validation_start


def metric_entries(setting: MetricsSetting) -> Iterator[tuple[str | None, Any]]:
    """Each entry, with the name that the config gives it."""
    for item in [setting] if isinstance(setting, Mapping | str) else setting or []:
        if isinstance(item, Mapping) and "_target_" not in item:
            yield from item.items()
        else:
            yield None, item


def default_name(metric_class: type) -> str:
    """WordErrorRate is reported as word_error_rate."""
    return re.sub(
        r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", metric_class.__name__
    ).lower()


def build_metrics(
    setting: MetricsSetting, named: NamedMetrics, sizes: Mapping[str, Any]
) -> MetricCollection:
    """A built-in metric gets those of the model's `sizes` that its constructor names."""
    metrics: dict[str, Metric] = {}
    for name, metric in metric_entries(setting):
        if isinstance(metric, str) and metric in named:
            name, make = name or metric, named[metric]
            metric = make and make(**accepted_kwargs(make, sizes))
        if metric is None:
            continue
        if not isinstance(metric, Metric):
            raise InputError(
                f"{metric!r:.60} is no metric of this task: in task.metrics, choose from "
                f"{list(named)}, or give the _target_ of a torchmetrics Metric."
            )
        name = name or default_name(type(metric))
        if name in (TOTAL, *metrics) or "." in name or hasattr(MetricCollection, name):
            raise InputError(
                f"A metric cannot be called {name!r}, which is taken or has a dot: name it in "
                "task.metrics, as in [{my_name: {_target_: ...}}]."
            )
        metrics[name] = metric
    return MetricCollection(dict(metrics), compute_groups=False)


def update_metric(metric: Metric, predictions: Any, *references: Any) -> None:
    if references and _wants_lists_of_references(metric):
        references = ([[x] if isinstance(x, str) else x for x in references[0]], *references[1:])
    with torch.autocast(metric.device.type, enabled=False):
        metric.update(*map(_in_float32, (predictions, *references)))


def compute_metrics(metrics: MetricCollection) -> dict[str, tuple[float, Direction | None]]:
    """Each figure with its direction, over all ranks. The metrics are then reset."""
    figures: dict[str, tuple[float, Direction | None]] = {}
    for name, metric in metrics.items():
        for figure, value in _compute(name, metric).items():
            if figure in figures:
                raise InputError(f"Two of task.metrics report {figure!r}: keep one of them.")
            figures[figure] = value, direction_of_metric(metric)
    return figures


def direction_of_metric(metric: Any) -> Direction | None:
    higher = getattr(metric, "higher_is_better", None)
    return None if higher is None else "max" if higher else "min"


def _compute(name: str, metric: Metric) -> dict[str, float]:
    """A rank that had no batch stays out: many metrics cannot merge a state that is empty."""
    updated = from_all_ranks(metric.update_called)
    if not any(updated):
        return {}
    if not all(updated):
        ranks = [rank for rank, has_data in enumerate(updated) if has_data]
        metric.process_group = torch.distributed.new_group(ranks)
    figures = _flat(name, metric.compute()) if metric.update_called else {}
    metric.reset()
    if not all(updated):
        metric.process_group = None
        figures = from_all_ranks(figures)[updated.index(True)]
    return figures


def _flat(name: str, result: Any) -> dict[str, float]:
    """Several values are reported under their keys or, if they have none, as name/0, name/1, ..."""
    if isinstance(result, Mapping):
        parts = [(key if len(result) > 1 else name, x) for key, x in result.items()]
    elif (isinstance(result, Tensor) and result.numel() == 1) or isinstance(result, int | float):
        return {name: float(result)}
    else:
        parts = [(f"{name}/{number}", x) for number, x in enumerate(result)]
    return {key: value for part in parts for key, value in _flat(*part).items()}


def takes_several_references(metric: Metric) -> bool:
    """By the type hint of `update`, which has to allow a list of texts in each row."""
    hint = _references_hint(metric)
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    return any(row is not str for option in options for row in get_args(option)[:1]) or not hint


def _wants_lists_of_references(metric: Metric) -> bool:
    """torchmetrics' SacreBLEUScore would take each letter of a string for one reference."""
    return bool(_references_hint(metric) == Sequence[Sequence[str]])


def _references_hint(metric: Metric) -> Any:
    hints = [p.annotation for p in inspect.signature(metric.update).parameters.values()]
    return hints[1] if len(hints) > 1 and hints[1] is not inspect.Parameter.empty else None


def _in_float32(values: Any) -> Any:
    is_narrow = isinstance(values, Tensor) and values.dtype in HALF_PRECISION
    return values.float() if is_narrow else values

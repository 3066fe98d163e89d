"""Build, update and compute the metrics that `task.metrics` lists.

Each is a `SummedMetric`, as in tasks/metrics.py, or a torchmetrics `Metric`, which this adapts.
"""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from types import UnionType
from typing import Any, Union, get_args, get_origin

import torch
from torch import Tensor, nn
from torchmetrics import Metric

from seqlab.errors import InputError
from seqlab.settings.instantiate import accepted_kwargs
from seqlab.training.ranks import from_all_ranks
from seqlab.training.terms import TOTAL

HALF_PRECISION = torch.float16, torch.bfloat16

# A list of built-in names, Metrics and {name: Metric}, or one such entry.
MetricsSetting = Sequence[Any] | Mapping[str, Any] | None
# By name, a metric's class. None stands for a figure that the task reports anyway.
NamedMetrics = Mapping[str, Callable[..., nn.Module] | None]


def keep_in_float32(task: nn.Module) -> None:
    """`precision=bf16-true` converts the metrics too, whose sums would then keep three digits."""
    for module in task.modules():
        states = module.metric_state.values() if isinstance(module, Metric) else []
        if any(isinstance(x, Tensor) and x.dtype in HALF_PRECISION for x in states):
            module.to(torch.float32)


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
) -> nn.ModuleDict:
    """A built-in metric gets those of the model's `sizes` that its constructor names."""
    metrics = nn.ModuleDict()
    for name, metric in metric_entries(setting):
        if isinstance(metric, str) and metric in named:
            name, make = name or metric, named[metric]
            metric = make and make(**accepted_kwargs(make, sizes))
        if metric is None:
            continue
        if not (isinstance(metric, Metric) or hasattr(metric, "statistics")):
            raise InputError(
                f"{metric!r:.60} is no metric of this task: in task.metrics, choose from "
                f"{list(named)}, or give the _target_ of a SummedMetric or a torchmetrics Metric."
            )
        name = name or default_name(type(metric))
        if name == TOTAL or "." in name or hasattr(metrics, name):
            raise InputError(
                f"A metric cannot be called {name!r}, which is taken or has a dot: name it in "
                "task.metrics, as in [{my_name: {_target_: ...}}]."
            )
        metrics[name] = metric
    return metrics


def update_metric(metric: Any, predictions: Any, *references: Any, records: Any = None) -> None:
    """A `SummedMetric` takes the batch's `records`, if there are any, in place of the rest."""
    if not isinstance(metric, Metric):
        lists = (x.tolist() if isinstance(x, Tensor) else x for x in (predictions, *references))
        return metric.add(records) if records else metric.update(*lists)
    if (
        references
        and _has_several(predictions, *references)
        and not takes_several_references(metric)
    ):
        raise InputError(
            f"{type(metric).__name__} takes one reference for each text, and the data has several: "
            "remove it from task.metrics."
        )
    if references and _wants_lists_of_references(metric):
        references = ([[x] if isinstance(x, str) else x for x in references[0]], *references[1:])
    with torch.autocast(metric.device.type, enabled=False):
        metric.update(*map(_in_float32, (predictions, *references)))


def compute_metrics(metrics: nn.ModuleDict) -> dict[str, tuple[float, nn.Module]]:
    """Each figure over all ranks, with the metric that reports it. The metrics are then reset."""
    figures: dict[str, tuple[float, nn.Module]] = {}
    for name, metric in metrics.items():
        for figure, value in _compute(name, metric).items():
            if figure in figures:
                raise InputError(f"Two of task.metrics report {figure!r}: keep one of them.")
            figures[figure] = value, metric
    return figures


def _compute(name: str, metric: Any) -> dict[str, float]:
    """A rank that had no batch stays out: torchmetrics often cannot merge a state that is empty."""
    updated = from_all_ranks(metric.update_called) if isinstance(metric, Metric) else [True]
    if all(updated) or not any(updated):
        figures = named_figures(name, metric.compute()) if any(updated) else {}
    else:
        ranks = [rank for rank, has_data in enumerate(updated) if has_data]
        metric.process_group = torch.distributed.new_group(ranks)
        own = named_figures(name, metric.compute()) if metric.update_called else {}
        figures, metric.process_group = from_all_ranks(own)[ranks[0]], None
    metric.reset()
    return figures


def named_figures(name: str, result: Any) -> dict[str, float]:
    """Several values are reported under their keys or, if they have none, as name/0, name/1, ..."""
    if isinstance(result, Mapping):
        parts = [(key if len(result) > 1 else name, x) for key, x in result.items()]
    elif isinstance(result, Real) or (isinstance(result, Tensor) and result.numel() == 1):
        return {name: float(result)}
    else:
        parts = [(f"{name}/{number}", x) for number, x in enumerate(result)]
    return {key: value for part in parts for key, value in named_figures(*part).items()}


def _has_several(predictions: Any, references: Any) -> bool:
    """Whether some predicted text has a list of references."""
    is_text = isinstance(predictions, list) and any(isinstance(x, str) for x in predictions)
    return is_text and any(isinstance(x, list) for x in references)


def takes_several_references(metric: Any) -> bool:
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

"""The direction of the monitored figure, from the task's config alone."""

from contextlib import suppress
from typing import Any

from seqlab.contracts import Direction
from seqlab.errors import InputError
from seqlab.settings.compare import Config
from seqlab.settings.instantiate import instantiate, locate
from seqlab.training.metrics import default_name, direction_of_metric, metric_entries
from seqlab.training.monitoring import direction_by_convention, unknown_direction


def direction_in_advance(monitor: str, task: Config | None) -> Direction:
    """`task` is None for a plain LightningModule."""
    direction = _of_task(monitor, task) if task else direction_by_convention(monitor)
    if not direction:
        raise unknown_direction(monitor)
    return direction


def _of_task(monitor: str, task: Config) -> Direction | None:
    kind, figure = locate(task, "task"), monitor.partition("/")[2]
    metric: Any = None
    for name, entry in metric_entries(task.get("metrics")):
        if not isinstance(entry, dict):
            metric = kind.named_metrics.get(entry) if (name or entry) == figure else metric
        elif (name or default_name(locate(entry, "task.metrics"))) == figure:
            metric = locate(entry, "task.metrics")
            with suppress(InputError):  # it may need a size from the data; then its class has to do
                metric = instantiate(entry, "task.metrics")
    return direction_of_metric(metric) or kind.declared_direction(figure)

"""The direction of the monitored figure, from the task's config alone."""

from contextlib import suppress
from typing import Any

from seqlab.contracts import Direction
from seqlab.errors import InputError
from seqlab.settings.compare import Config
from seqlab.settings.instantiate import instantiate, locate
from seqlab.training.metrics import default_name, direction_of_metric, metric_entries
from seqlab.training.monitoring import unknown_direction


def direction_in_advance(monitor: str, task: Config) -> Direction:
    kind, figure = locate(task, "task"), monitor.partition("/")[2]
    metric: Any = None
    for name, entry in metric_entries(task.get("metrics")):
        if not isinstance(entry, dict):
            metric = kind.named_metrics.get(entry) if (name or entry) == figure else metric
        elif (name or default_name(locate(entry, "task.metrics"))) == figure:
            metric = locate(entry, "task.metrics")
            with suppress(InputError):  # it may need a size from the data; then its class has to do
                metric = instantiate(entry, "task.metrics")
    if found := direction_of_metric(metric) or kind.declared_direction(figure):
        return found
    raise unknown_direction(monitor)

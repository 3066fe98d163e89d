"""Find the metrics that recompute a run's figures from its stored predictions.

A report imports no code that a run's folder names. It asks each module in tasks/ whose name ends
in "metrics", which has two functions:

    metrics_of(records, signature)    its `SummedMetric`s, or none if its task wrote other records
    fault_of(record)                  a measure of the row's error: its name, value and best value
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from seqlab import tasks
from seqlab.tasks.metrics import RowMeans, SummedMetric, usual_scale

Record = dict[str, Any]  # a line of predictions.jsonl


def metric_for(records: list[Record], figure: str, signature: str) -> SummedMetric | None:
    """A task of any kind may put a row's own value into its answer, under the figure's name."""
    if all(isinstance(record.get(figure), int | float) for record in records):
        return RowMeans(figure)
    found = [metric for module in _modules() for metric in module.metrics_of(records, signature)]
    signed = [metric for metric in found if signature and hasattr(metric, "signature")]
    return next((x for x in found if figure in x.figures(Counter())), signed[0] if signed else None)


def scale_of(figure: str, values: Iterable[float] = ()) -> str | None:
    """Is "fraction", "percentage" or None. A module may log its accuracy from 0 to 100."""
    scale = usual_scale(figure)
    return "percentage" if scale and any(abs(value) > 1 + 1e-6 for value in values) else scale


def fault_measure(records: list[Record]) -> Callable[[Record], tuple[str, float, float]]:
    families = (module for module in _modules() if module.metrics_of(records[:1], ""))
    return next((module.fault_of for module in families), _is_wrong)


def _is_wrong(record: Record) -> tuple[str, float, float]:
    return "wrong", float(record["prediction"] != record["reference"]), 0.0


@cache
def _modules() -> list[ModuleType]:
    top = Path(tasks.__file__).parent
    paths = (x.relative_to(top).with_suffix("") for x in sorted(top.rglob("*metrics.py")))
    modules = (import_module(".".join([tasks.__name__, *path.parts])) for path in paths)
    return [module for module in modules if hasattr(module, "metrics_of")]

"""A regression's scores, in float64."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from seqlab.tasks.metrics import SummedMetric, ratio

SIDES = "prediction", "reference"


class MeanError(SummedMetric):
    higher_is_better = False

    def __init__(self, name: str = "mse", power: int = 2) -> None:
        super().__init__()
        self.name, self.power = name, power

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        return {"error": abs(record["prediction"] - record["reference"]) ** self.power, "rows": 1}

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        return {self.name: ratio(sums["error"], sums["rows"])}


class MeanAbsoluteError(MeanError):
    def __init__(self) -> None:
        super().__init__("mae", power=1)


class Pearson(SummedMetric):
    """NaN if the predictions or the references are all equal."""

    higher_is_better, name = True, "pearson"

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        x, y = record["prediction"], record["reference"]
        return {"rows": 1, "x": x, "y": y, "xx": x * x, "yy": y * y, "xy": x * y}

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        x, y, xx, yy, xy = (ratio(sums[key], sums["rows"]) for key in ("x", "y", "xx", "yy", "xy"))
        spreads = xx - x * x, yy - y * y
        varies = spreads[0] > 1e-12 * xx and spreads[1] > 1e-12 * yy  # by more than rounding
        return {self.name: (xy - x * y) / math.sqrt(math.prod(spreads)) if varies else math.nan}


class Spearman(Metric):
    """A row's rank depends on all the other rows, so this keeps the values of the whole split.

    torchmetrics' own sums the ranks of tied values in int32, which overflows on a large split.
    """

    higher_is_better, full_state_update = True, False
    pairs: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("pairs", [], dist_reduce_fx="cat")

    def update(self, predictions: Tensor, references: Tensor) -> None:
        self.pairs.append(torch.stack([predictions, references], dim=1).float())

    def compute(self) -> Tensor:
        return torch.corrcoef(torch.stack([*map(_ranks, dim_zero_cat(self.pairs).cpu().T)]))[0, 1]


class SpearmanOfStored(Pearson):
    """A bootstrap sample keeps the ranks that its rows have among all the `records`."""

    name = "spearman"

    def __init__(self, records: list[dict[str, Any]]) -> None:
        super().__init__()
        self.ranks = {}
        for side in SIDES:
            values = [record[side] for record in records]
            ranks = _ranks(torch.tensor(values, dtype=torch.float32)).tolist()
            self.ranks[side] = dict(zip(values, ranks, strict=True))

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        return super().statistics({x: self.ranks[x].get(record[x], math.nan) for x in SIDES})


def _ranks(values: Tensor) -> Tensor:
    """Equal values share the mean of their ranks."""
    _, groups, sizes = values.unique(return_inverse=True, return_counts=True)
    ranks = (sizes.cumsum(0) - (sizes.double() - 1) / 2)[groups]
    return ranks.where(values.isfinite(), torch.nan)


def metrics_of(records: list[dict[str, Any]], signature: str) -> list[SummedMetric]:
    if not all(isinstance(records[0].get(side), float) for side in SIDES):
        return []
    errors = MeanError(), MeanError("loss"), MeanAbsoluteError()
    return [*errors, Pearson(), SpearmanOfStored(records)]


def fault_of(record: dict[str, Any]) -> tuple[str, float, float]:
    return "absolute error", abs(record["prediction"] - record["reference"]), 0.0

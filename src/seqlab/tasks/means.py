"""The mean of many values, however they fall into batches and ranks."""

import torch
from torch import Tensor
from torchmetrics import Metric


class Mean(Metric):
    """Zero when there were none."""

    full_state_update = False
    total: Tensor
    count: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("total", torch.tensor(0.0), dist_reduce_fx="sum")
        self.add_state("count", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, values: Tensor, counted: Tensor | None = None) -> None:
        """`counted` is a mask. Indexing the values with it would wait for a GPU."""
        self.total += (values if counted is None else values.where(counted, 0)).float().sum()
        self.count += values.numel() if counted is None else counted.sum()

    def compute(self) -> Tensor:
        return self.total / self.count.clamp(min=1)

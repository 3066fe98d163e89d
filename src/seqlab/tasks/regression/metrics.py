"""Correlations, computed in float64 from all values of a split.

torchmetrics' PearsonCorrCoef does not say that higher is better, and its SpearmanCorrCoef sums the
ranks of tied values in int32, which overflows on a large split with few distinct scores.
"""

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat


class Pearson(Metric):
    """NaN if the predictions or the references are all equal."""

    higher_is_better, full_state_update = True, False
    pairs: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("pairs", [], dist_reduce_fx="cat")

    def update(self, predictions: Tensor, references: Tensor) -> None:
        self.pairs.append(torch.stack([predictions, references], dim=1).float())

    def compute(self) -> Tensor:
        columns = [self.transform(x) for x in dim_zero_cat(self.pairs).cpu().double().T]
        if any(x.min() == x.max() for x in columns):
            return torch.tensor(torch.nan)
        return torch.corrcoef(torch.stack(columns))[0, 1]

    def transform(self, values: Tensor) -> Tensor:
        return values


class Spearman(Pearson):
    def transform(self, values: Tensor) -> Tensor:
        """Ranks. Equal values share the mean of theirs."""
        _, groups, sizes = values.unique(return_inverse=True, return_counts=True)
        ranks = (sizes.cumsum(0) - (sizes.double() - 1) / 2)[groups]
        return ranks.where(values.isfinite(), torch.nan)

"""The form of a metric: statistics for each row, and a function of their sums.

That one form gives a split's score in any batches and on any number of ranks, and gives the score
of each bootstrap sample of the rows, from which `seqlab-report` tests a difference.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch import nn

from seqlab.training.ranks import from_all_ranks


class SummedMetric(nn.Module):
    """A metric of your own implements `statistics` and `figures`."""

    higher_is_better: bool | None = None

    def __init__(self) -> None:
        super().__init__()
        self.sums: Counter[Any] = Counter()

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        """Numbers under any keys, for one line of predictions.jsonl."""
        raise NotImplementedError

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        """The scores, by name. In `sums`, a key that no row has had is 0."""
        raise NotImplementedError

    def add(self, records: Iterable[Mapping[str, Any]]) -> None:
        for record in records:
            self.sums.update(self.statistics(record))

    def update(self, predictions: Sequence[Any], references: Sequence[Any]) -> None:
        """torchmetrics' signature, for a metric that reads only prediction and reference."""
        pairs = zip(predictions, references, strict=True)
        self.add({"prediction": x, "reference": y} for x, y in pairs)

    def totals(self) -> Counter[Any]:
        """The sums over all ranks. This is a collective operation, so every rank must call it."""
        totals: Counter[Any] = Counter()
        for sums in from_all_ranks(self.sums):
            totals.update(sums)
        return totals

    def compute(self) -> dict[str, float]:
        return self.figures(totals) if (totals := self.totals()) else {}

    def reset(self) -> None:
        self.sums = Counter()


class RowMeans(SummedMetric):
    """The mean of each of `names` in the records. Without names, the mean of each of their keys."""

    def __init__(self, *names: str) -> None:
        super().__init__()
        self.names = names

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        names = self.names or record
        return {(x, "sum"): record[x] for x in names} | {(x, "rows"): 1 for x in names}

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        names = self.names or [name for name, _ in sums]
        return {name: ratio(sums[name, "sum"], sums[name, "rows"]) for name in names}


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def usual_scale(figure: str) -> str | None:
    """How papers write a figure such as test/f1/sport: as a "fraction", or as a "percentage"."""
    name = re.sub(r"^(test|val)(_[^/]*/|[/_])", "", figure).partition("/")[0]
    if re.fullmatch(r"(lead\d+_)?(bleu|chrf|rouge(1|2|L|Lsum))", name):
        return "percentage"
    fractions = r"acc(uracy|_norm)?|f1(_score)?|precision|recall|exact_match|auroc|mcc"
    fractions += r"|pearson|spearman|majority|(ndcg|recall|mrr|pass)_at_\d+"
    return "fraction" if re.fullmatch(rf"(\w+_)?({fractions})", name) else None

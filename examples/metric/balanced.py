"""Balanced accuracy: the mean of the classes' recalls."""

from seqlab.tasks.metrics import SummedMetric


class BalancedAccuracy(SummedMetric):
    higher_is_better = True

    def statistics(self, record):
        label = record["reference"]
        return {("rows", label): 1, ("hits", label): record["prediction"] == label}

    def figures(self, sums):
        labels = [label for kind, label in sums if kind == "rows" and sums[kind, label]]
        recalls = [sums["hits", label] / sums["rows", label] for label in labels]
        return {"balanced_accuracy": sum(recalls) / len(recalls)}

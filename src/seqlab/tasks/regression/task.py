"""Give each text, or each pair of texts, a number."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from seqlab.contracts import Loss, Terms, TextClassifier, implements
from seqlab.data.batch import Batch
from seqlab.data.fields import Number, Pair, Text
from seqlab.errors import InputError
from seqlab.tasks.base import Task
from seqlab.tasks.regression.metrics import MeanAbsoluteError, MeanError, Pearson, Spearman


class Regression(Task):
    """The model is any classifier, built with one output."""

    fields = {"text": Text(), "pair": Pair(), "label": Number()}
    named_metrics = {
        "mse": MeanError,
        "mae": MeanAbsoluteError,
        "pearson": Pearson,
        "spearman": Spearman,
    }

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if not implements(self.model, TextClassifier):
            raise InputError(
                f"{type(self.model).__name__} has no forward(ids, lengths): add a model= that is "
                "a classifier."
            )

    @classmethod
    def model_sizes(cls, learned: Mapping[str, Any]) -> dict[str, Any]:
        return {"num_classes": 1}

    def predict(self, batch: Batch) -> Tensor:
        return self.model(batch.text.ids, batch.text.lengths)[:, 0].float()  # (B,)

    def losses(self, batch: Batch) -> Terms:
        return {"mse": Loss((self.predict(batch) - batch.label) ** 2, per="example")}

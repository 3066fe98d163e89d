"""Give each text, or each pair of texts, a number."""

from seqlab.tasks.regression.task import Regression

__all__ = ["Regression"]

"""Give each text any number of labels. B is the number of texts, and C of labels."""

from seqlab.tasks.multilabel.task import MultiLabel

__all__ = ["MultiLabel"]

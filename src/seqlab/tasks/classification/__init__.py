"""Give each text one label."""

from seqlab.tasks.classification.task import Classification

__all__ = ["Classification"]

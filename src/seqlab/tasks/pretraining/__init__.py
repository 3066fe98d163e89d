"""Predict hidden tokens, and whether a second segment follows the first (Devlin et al., 2019)."""

from seqlab.tasks.pretraining.task import Pretraining

__all__ = ["Pretraining"]

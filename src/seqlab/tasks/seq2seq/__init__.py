"""Write a target text for each source text."""

from seqlab.tasks.seq2seq.task import Seq2Seq

__all__ = ["Seq2Seq"]

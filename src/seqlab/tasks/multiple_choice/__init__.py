"""A causal language model scores each choice by its likelihood, as lm-evaluation-harness does."""

from seqlab.tasks.multiple_choice.task import MultipleChoice

__all__ = ["MultipleChoice"]

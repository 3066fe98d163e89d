"""Answer a question with a span of its context (Devlin et al., 2019)."""

from seqlab.tasks.question_answering.task import QuestionAnswering

__all__ = ["QuestionAnswering"]

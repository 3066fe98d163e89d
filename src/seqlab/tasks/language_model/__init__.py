"""Predict each next token: of whole documents, of the target after a prompt, or of chat replies."""

from seqlab.tasks.language_model.task import LanguageModel

__all__ = ["LanguageModel"]

"""Give each word one tag, such as its part of speech or its place in a named entity."""

from seqlab.tasks.tagging.task import Tagging

__all__ = ["Tagging"]

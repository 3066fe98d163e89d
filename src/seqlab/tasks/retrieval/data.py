"""Queries with their passages, and the corpus that each split is ranked against."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqlab.data.fields import Field, Text
from seqlab.data.lists import written_texts
from seqlab.data.wrapper import DataWrapper
from seqlab.errors import InputError
from seqlab.readers.base import Column, Settings
from seqlab.readers.records import read_columns

Corpus = dict[str, str]  # texts by id


@dataclass(frozen=True)
class Passages(Text):
    """A text, or a list of texts."""

    nested = True

    def parse(self, cell: Any) -> list[str]:
        if (texts := written_texts(cell)) is None:
            texts = [cell]
        texts = [text for text in map(super().parse, texts) if text.strip()]
        if not texts and self.role == "reference":
            raise ValueError("a relevant passage is needed")
        return texts


@dataclass(frozen=True)
class Judgements(Field):
    """Relevance by the id of a passage in the corpus, as JSON."""

    nested = True

    def parse(self, cell: Any) -> Any:
        return json.loads(cell)


def read_corpus(path: str | Path) -> Corpus:
    """Any file of texts. It may have titles. Without a column _id, a text's id is its row."""
    columns = {
        x: Column([x], "the file's header", optional=x != "text") for x in ("text", "_id", "title")
    }
    corpus: Corpus = {}
    for where, cells in read_columns(Path(path).expanduser(), columns, Settings()):
        if (name := cells["_id"] or str(where.row)) in corpus:
            raise InputError(f"{where} has the id {name!r} a second time: remove one of them.")
        corpus[name] = f"{cells['title'] or ''} {cells['text']}".strip()
    return corpus


class RetrievalData(DataWrapper):
    """Training batches are drawn at random, since texts of one length are easy negatives."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.by_length = False
        if self.max_tokens:
            raise InputError(
                "The batch size sets the number of negatives: set data.max_tokens=null."
            )
        self._corpora: dict[str, tuple[Corpus, dict[str, str]]] = {}

    def corpus_and_judgements(self, references: list[Any]) -> tuple[Corpus, list[dict[str, Any]]]:
        """For the split that is being scored. Data without a corpus has its own passages as one."""
        assert self.trainer is not None
        if corpus := getattr(self.source, "corpus", None):
            if self.trainer.sanity_checking:  # which is not worth embedding the whole corpus for
                corpus = {x: corpus[x] for judged in references for x in judged}
            return corpus, references
        split = self.test_split if self.trainer.testing else "validation"
        if split not in self._corpora:
            rows = (texts for chunk in self.split(split).chunks() for texts in chunk["positive"])
            texts = dict.fromkeys(text for row in rows for text in row)
            ids = {text: str(number) for number, text in enumerate(texts)}
            self._corpora[split] = {x: text for text, x in ids.items()}, ids
        corpus, ids = self._corpora[split]
        return corpus, [{ids[text]: 1 for text in row} for row in references]

    def fingerprints(self) -> dict[str, dict[str, Any]]:
        found = super().fingerprints()
        if corpus := getattr(self.source, "corpus", None):
            digest = hashlib.sha256(json.dumps(corpus).encode()).hexdigest()
            found["corpus"] = {"rows": len(corpus), "sha256": digest}
        return found

"""Queries with their passages, and the corpus that each split is ranked against."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from datasets import Dataset

from seqlab.data.batch import Example
from seqlab.data.fields import Field, Text
from seqlab.data.lists import written_texts
from seqlab.data.schema import Fields
from seqlab.data.wrapper import DataWrapper
from seqlab.errors import InputError
from seqlab.readers.base import Column, Settings
from seqlab.readers.records import read_columns
from seqlab.settings.migration import ranks_whole_splits

log = logging.getLogger(__name__)

Corpus = dict[str, str]  # texts by id


@dataclass(frozen=True)
class Passages(Text):
    """A text, or a list of texts."""

    nested = True

    def parse(self, cell: Any) -> list[str]:
        if (texts := [] if cell is None and self.may_lack else written_texts(cell)) is None:
            texts = [cell]
        return [text for text in map(super().parse, texts) if text.strip()]

    def parse_in_row(self, value: list[str], row: Mapping[str, Any]) -> list[str]:
        if not value and self.role == "reference" and "query" in row and "judgements" not in row:
            raise ValueError("has no relevant passage")
        return value


@dataclass(frozen=True)
class Judgements(Field):
    """Relevance by the id of a passage in the corpus, as JSON."""

    nested = True

    def parse(self, cell: Any) -> Any:
        return json.loads(cell)


NEGATIVES = Passages(role="input", may_lack=True)  # as a split that is scored has them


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


class OwnCorpus(NamedTuple):
    """Of a split that comes without a corpus."""

    texts: Corpus
    judgements: list[dict[str, int]]  # for each row, from all the rows that have its query
    first_rows: list[int]  # of each query


class RetrievalData(DataWrapper):
    """Training batches are drawn at random, since texts of one length are easy negatives."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.by_length = False
        if self.max_tokens:
            raise InputError(
                "The batch size sets the number of negatives: set data.max_tokens=null."
            )
        self._corpora: dict[str, OwnCorpus] = {}

    @property
    def corpus(self) -> Corpus | None:
        return getattr(self.source, "corpus", None)

    def use_fields(self, fields: Fields) -> None:
        super().use_fields(fields)
        if "negative" in self.source.fields:  # a split that is scored is ranked with those it has
            self.source.fields = {**self.source.fields, "negative": NEGATIVES}

    def tokenised(self, name: str, keep_text: bool = True) -> Dataset:
        """Each query is scored once, however many rows it has. Training keeps no texts."""
        rows = super().tokenised(name, keep_text)
        is_own = keep_text and self.split(name).is_scored and not self.corpus
        if is_own and len(first := self._own_corpus(name).first_rows) < len(rows):
            return rows.select(first, keep_in_memory=True).flatten_indices(keep_in_memory=True)
        return rows

    def corpus_and_judgements(self, rows: list[Example]) -> tuple[Corpus, list[dict[str, Any]]]:
        """For the split that is being scored. A passage whose relevance is None is not ranked."""
        assert self.trainer is not None
        split = self.test_split if self.trainer.testing else "validation"
        if not (corpus := self.corpus):
            own = self._own_corpus(split)
            return own.texts, [own.judgements[x.row] for x in rows]
        judgements = [
            x.reference if self._is_as_stored(split) else _judged(x, corpus) for x in rows
        ]
        if self.trainer.sanity_checking:  # which is not worth embedding the whole corpus for
            corpus = {x: corpus[x] for own in judgements for x in own if x in corpus} or corpus
        return corpus, judgements

    def _is_as_stored(self, split: str) -> bool:
        """A stored run goes on validating as it did, since its best score so far has to compare."""
        return split == "validation" and not ranks_whole_splits(self.format_version)

    def _own_corpus(self, name: str) -> OwnCorpus:
        if name not in self._corpora:
            chunks = self.split(name).chunks()
            rows = [row for x in chunks for row in zip(x["query"], x["positive"], strict=True)]
            negatives = [] if self._is_as_stored(name) else self._negatives(name)
            texts = dict.fromkeys([*(text for _, own in rows for text in own), *negatives])
            ids = {text: str(number) for number, text in enumerate(texts)}
            keys = [i if self._is_as_stored(name) else query for i, (query, _) in enumerate(rows)]
            judged, first = defaultdict[Any, dict[str, int]](dict), dict[Any, int]()
            for number, (key, (_, positives)) in enumerate(zip(keys, rows, strict=True)):
                judged[key].update({ids[text]: 1 for text in positives})
                first.setdefault(key, number)
            log.info("The %d queries of %s rank its %d passages.", len(first), name, len(ids))
            corpus = {x: text for text, x in ids.items()}
            self._corpora[name] = OwnCorpus(corpus, [judged[x] for x in keys], [*first.values()])
        return self._corpora[name]

    def _negatives(self, name: str) -> list[str]:
        split, column = self.split(name), self.columns.get("negative", "")
        if column not in split.rows.column_names:
            return []
        alone = replace(split, columns={"negative": column}, fields={"negative": NEGATIVES})
        return [text for chunk in alone.chunks() for own in chunk["negative"] for text in own]

    def fingerprints(self) -> dict[str, dict[str, Any]]:
        found = super().fingerprints()
        if self.corpus:
            return found | {"corpus": {"rows": len(self.corpus), "sha256": _digest(self.corpus)}}
        for name in found.keys() - {"train"} if ranks_whole_splits(self.format_version) else ():
            if negatives := self._negatives(name):
                found[name]["sha256"] = _digest([found[name]["sha256"], negatives])
        return found


def _judged(row: Example, corpus: Corpus) -> dict[str, Any]:
    """As in BEIR, a query's own copy in the corpus is not ranked. It has its id, and its text."""
    judged = row.reference.items()
    return {x: y for x, y in judged if y is not None or corpus[x].endswith(row.text)}


def _digest(texts: object) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()

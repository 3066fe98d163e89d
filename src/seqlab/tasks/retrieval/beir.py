"""A folder in BEIR's layout (Thakur et al., 2021): corpus.jsonl, queries.jsonl and qrels/."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from datasets import Dataset

from seqlab.data.fields import Number
from seqlab.data.module import TextDataModule
from seqlab.data.schema import parse_cell
from seqlab.data.splits import WHERE
from seqlab.errors import InputError
from seqlab.readers.base import Column, Settings, lines
from seqlab.readers.records import read_columns
from seqlab.tasks.retrieval.data import Corpus, read_corpus

log = logging.getLogger(__name__)

SPLITS = {"train": "train", "validation": "dev", "test": "test"}
COLUMNS = {x: Column([x], "the file's header") for x in ("query-id", "corpus-id", "score")}


class Beir(TextDataModule):
    def __init__(self, path: str | None = None, **options: Any) -> None:
        super().__init__(**options, judgements_column="judgements")
        if path is None:
            raise InputError("Name a folder in BEIR's layout with data.path=.")
        self.folder = Path(path).expanduser()

    @cached_property
    def corpus(self) -> Corpus:
        return read_corpus(self._file("corpus.jsonl"))

    def load(self) -> dict[str, Dataset]:
        queries = read_corpus(self._file("queries.jsonl"))
        files = {split: self._file(f"qrels/{name}.tsv") for split, name in SPLITS.items()}
        return {split: self._rows(split, x, queries) for split, x in files.items() if x.exists()}

    def _file(self, name: str) -> Path:
        return zipped if (zipped := self.folder / f"{name}.gz").exists() else self.folder / name

    def _rows(self, split: str, qrels: Path, queries: Corpus) -> Dataset:
        """One for each query, so that a query is never on both sides of a hold-out."""
        judged: dict[str, dict[str, Any]] = defaultdict(dict)
        places = {}
        for where, (query, document, score) in _judgements(qrels):
            if query not in queries:
                raise InputError(f"{where} judges the unknown query {query!r}: fix the row.")
            relevance = parse_cell(Number(), score, "score", where.__str__, "data.path")
            judged[query][document], places[query] = relevance, where
        self._count_absent(qrels, [document for own in judged.values() for document in own])
        rows = []
        for query, own in judged.items():
            relevant = [
                self.corpus[x] for x, score in own.items() if score > 0 and x in self.corpus
            ]
            ignored = {query: None} if query in self.corpus else {}  # see `RetrievalData`
            row = {"query": queries[query], "positive": relevant, WHERE: places[query]}
            rows.append(row | {"judgements": json.dumps(ignored | own)})
        if count := sum(not row["positive"] for row in rows):
            fate = "are left out" if split == "train" else "score 0, as in trec_eval"
            message = "%d of the %d queries in %s have no relevant document in the corpus, and %s."
            log.warning(message, count, len(rows), qrels, fate)
        return Dataset.from_list([row for row in rows if row["positive"] or split != "train"])

    def _count_absent(self, qrels: Path, documents: list[str]) -> None:
        absent = [document for document in documents if document not in self.corpus]
        if absent and len(absent) == len(documents):
            raise InputError(
                f"{qrels} judges no document of the corpus, such as {absent[0]!r}: check the ids."
            )
        if absent:
            log.warning(
                "%d of the %d judgements in %s name a document that the corpus lacks, such as %r. "
                "As in trec_eval, a relevant one counts as not found.",
                *(len(absent), len(documents), qrels, absent[0]),
            )


def _judgements(qrels: Path) -> Iterator[tuple[str, list[str]]]:
    """Each with its place. TREC's format has no header, and a second column that is not read."""
    first = next(filter(str.strip, lines(qrels, Settings())), "")
    if len(first.split()) != 4 or "score" in first.lower():
        for where, cells in read_columns(qrels, COLUMNS, Settings()):
            yield str(where), [cell.strip() for cell in cells.values()]
        return
    for number, words in enumerate(map(str.split, lines(qrels, Settings())), 1):
        if len(words) == 4:
            yield f"{qrels}, line {number}", [x.strip('"') for x in (words[0], *words[2:])]
        elif words:
            raise InputError(
                f"{qrels}, line {number} has {len(words)} columns, not 4: fix the row."
            )

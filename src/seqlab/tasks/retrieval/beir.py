"""A folder in BEIR's layout (Thakur et al., 2021): corpus.jsonl, queries.jsonl and qrels/."""

import json
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any

from datasets import Dataset

from seqlab.data.fields import Number
from seqlab.data.module import TextDataModule
from seqlab.data.schema import parse_cell
from seqlab.data.splits import WHERE
from seqlab.errors import InputError
from seqlab.readers.base import Column, Settings
from seqlab.readers.records import read_columns
from seqlab.tasks.retrieval.data import Corpus, read_corpus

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
        return {split: self._rows(x, queries) for split, x in files.items() if x.exists()}

    def _file(self, name: str) -> Path:
        return zipped if (zipped := self.folder / f"{name}.gz").exists() else self.folder / name

    def _rows(self, qrels: Path, queries: Corpus) -> Dataset:
        """One for each query, so that a query is never on both sides of a hold-out."""
        judged: dict[str, dict[str, Any]] = defaultdict(dict)
        places = {}
        for where, cells in read_columns(qrels, COLUMNS, Settings()):
            query, document, score = (cell.strip() for cell in cells.values())
            for kind, name, known in ("query", query, queries), ("document", document, self.corpus):
                if name not in known:
                    raise InputError(f"{where} judges the unknown {kind} {name!r}: fix the row.")
            relevance = parse_cell(Number(), score, "score", where.__str__, "data.path")
            judged[query][document], places[query] = relevance, str(where)
        rows = []
        for query, own in judged.items():
            relevant = [self.corpus[document] for document, score in own.items() if score > 0]
            # As in BEIR, a query that is itself in the corpus is left out of its ranking.
            ignored = {query: None} if query in self.corpus else {}
            row = {"query": queries[query], "positive": relevant, WHERE: places[query]}
            rows.append(row | {"judgements": json.dumps(ignored | own)})
        return Dataset.from_list(rows)

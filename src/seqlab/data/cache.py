"""Fit each tokenizer and tokenise each split once, keyed on content."""

import hashlib
import json
import logging
import multiprocessing
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from datasets import Dataset, Features
from tokenizers import Tokenizer

from seqlab.data.examples import RowEncoder
from seqlab.data.fields import Text
from seqlab.data.preprocess import Preprocessor
from seqlab.data.schema import Encoder, join_learned
from seqlab.data.splits import CHUNK, Arrays, Split
from seqlab.data.tokenizers import TokenizerRecipe
from seqlab.outputs.files import content_digest, locked, write_json, write_text
from seqlab.settings.code import code_of

log = logging.getLogger(__name__)

SIZES = "sizes.json"  # in each entry: the size of each of its files, written once they are whole
ROWS_PER_WORKER = 20_000  # for fewer, starting a process costs more than it saves
MOST_WORKERS = 16
SETTLED_SECONDS = 2  # the coarsest clock of a file system


@dataclass
class _Texts:
    split: Split
    fields: dict[str, Text]

    def __iter__(self) -> Iterator[list[str]]:
        for chunk in self.split.chunks():
            values = ((field, x) for name, field in self.fields.items() for x in chunk[name])
            yield [text for field, value in values for text in field.texts(value)]


class Cache:
    def __init__(self, folder: str | None = None, workers: int | None = None) -> None:
        self.workers = workers
        default = Path(datasets.config.HF_DATASETS_CACHE) / "seqlab"
        self.folder = Path(folder).expanduser() if folder else default

    def digest_of(self, paths: Sequence[Path]) -> str:
        """Of the files' bytes, which are read again only if a file may have changed."""
        if (stamps := _stamps(paths)) is None:
            return content_digest(paths)
        with self.entry(stamps) as folder:
            if not (path := folder / "sha256").exists():
                write_text(path, content_digest(paths))
            return path.read_text()

    def arrays(self, split: Split, read: Callable[[Split], Arrays]) -> Arrays:
        """`read(split)`, kept for rows that `datasets` has in files and knows by a fingerprint."""
        if not (files := [Path(x["filename"]) for x in split.rows.cache_files]):
            return read(split)
        fields = {name: (type(x), vars(x)) for name, x in split.fields_read.items()}
        code = read.__name__, code_of(Cache, *map(type, split.fields_read.values()))
        naming = split.label_names, split.label_codes, split.label_separator, split.beside
        stored = split.rows._fingerprint, [(x, x.stat().st_mtime_ns) for x in files]
        with self.entry(stored, split.columns, fields, naming, code) as folder:
            if not (path := folder / "scan.npz").exists():
                np.savez(path, **read(split))
            with np.load(path) as found:
                return dict(found)

    def tokenizer(self, recipe: TokenizerRecipe, train: Split) -> Tokenizer:
        fields = {name: x for name, x in train.fields_read.items() if isinstance(x, Text)}
        code = code_of(type(recipe), *map(type, fields.values()))
        with self.entry(train.digest, list(fields), repr(recipe), code) as folder:
            if not (path := folder / "tokenizer.json").exists():
                write_text(path, recipe.fit(_Texts(train, fields)).to_str())
        return Tokenizer.from_file(str(path))

    def tokenised(
        self,
        split: Split,
        preprocessor: Preprocessor,
        labels: Sequence[str],
        keep_text: bool,
        learned: Mapping[str, Any] | None = None,
        by_row: RowEncoder | None = None,
    ) -> Dataset:
        """Memory-mapped rows with each field's cache columns, and their number under `row`."""
        fields = split.fields_read
        learned = join_learned(fields, labels, learned or {})
        encoder = Encoder(fields, preprocessor, learned, keep_text, by_row)
        classes = [*map(type, fields.values()), *([by_row.task] if by_row else [])]
        described = {name: (type(field), vars(field)) for name, field in fields.items()}
        key = preprocessor.key, described, learned, keep_text, by_row

        def encode(chunk: dict[str, list[Any]], rows: list[int]) -> dict[str, list[Any]]:
            records = split.records(chunk, first_row=rows[0])
            return {"row": rows} | encoder(records, lambda i: split.where(rows[i]))

        features = Features.from_arrow_schema(pa.schema({"row": pa.int32()} | encoder.types))
        return self.mapped(split, encode, features, key, classes)

    def mapped(
        self,
        split: Split,
        encode: Callable[..., Any],
        features: Features,
        key: object,
        classes: Sequence[type],
    ) -> Dataset:
        """`encode(chunk, row_numbers)`. It depends on `key` and on `classes`' code."""
        with self.entry(split.digest, key, code_of(Cache, *classes)) as folder:
            if not any(folder.glob("rows*.arrow")):
                split.rows.map(
                    encode,
                    batched=True,
                    batch_size=CHUNK,
                    with_indices=True,
                    remove_columns=split.rows.column_names,
                    features=features,
                    cache_file_name=str(folder / "rows.arrow"),
                    num_proc=self._processes(len(split.rows)),
                    new_fingerprint=folder.name,
                    desc=f"Tokenising {split.name}",
                )
            parts = [Dataset.from_file(str(x)) for x in sorted(folder.glob("rows*.arrow"))]
        return datasets.concatenate_datasets(parts) if parts[1:] else parts[0]

    def _processes(self, rows: int) -> int | None:
        """`num_proc` for `map`. It is None for few rows, and in a daemon, which cannot fork."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        count = min(self.workers or min(cores or 1, MOST_WORKERS, rows // ROWS_PER_WORKER), rows)
        return count if count > 1 and not multiprocessing.current_process().daemon else None

    @contextmanager
    def entry(self, *key: object) -> Iterator[Path]:
        """A locked folder for the block to fill. It is as an earlier block left it, or empty."""
        folder = self.folder / hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(f"{folder}.lock", "another job or rank, which is preparing the same data"):
            if not (was_whole := _is_whole(folder)):
                if (folder / SIZES).exists():
                    log.info("The cache in %s is damaged, and is built again.", folder)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(exist_ok=True)
            yield folder
            if not was_whole:
                write_json(folder / SIZES, _sizes(folder))


def _stamps(paths: Sequence[Path]) -> list[Any] | None:
    """Any edit moves a file's ctime. None if one is so new that an edit might get the same time."""
    found = [(path.resolve(), path.stat()) for path in paths]
    if os.name != "posix" or any(time.time() - x.st_ctime < SETTLED_SECONDS for _, x in found):
        return None
    return [(path, x.st_ino, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for path, x in found]


def _sizes(folder: Path) -> dict[str, int]:
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {str(path.relative_to(folder)): path.stat().st_size for path in files}


def _is_whole(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / SIZES).read_bytes()).items() <= _sizes(folder).items())
    except (OSError, ValueError):
        return False

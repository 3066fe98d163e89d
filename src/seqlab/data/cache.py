"""Fit each tokenizer and tokenise each split once, keyed on content."""

import hashlib
import inspect
import json
import logging
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
from datasets import Dataset, Features
from filelock import FileLock
from tokenizers import Tokenizer

from seqlab.data.fields import Field, Text, texts_in
from seqlab.data.labels import spelling_in
from seqlab.data.preprocess import Preprocessor
from seqlab.data.schema import Encoder, join_learned
from seqlab.data.splits import CHUNK, Split
from seqlab.data.tokenizers import TokenizerRecipe
from seqlab.outputs.files import write_json, write_text

log = logging.getLogger(__name__)

SIZES = "sizes.json"  # in each entry: the size of each of its files, written once they are whole


@dataclass
class _Texts:
    split: Split
    names: list[str]  # of the fields that hold text

    def __iter__(self) -> Iterator[list[str]]:
        for chunk in self.split.chunks():
            yield [x for name in self.names for value in chunk[name] for x in texts_in(value)]


class Cache:
    def __init__(self, folder: str | None = None) -> None:
        default = Path(datasets.config.HF_DATASETS_CACHE) / "seqlab"
        self.folder = Path(folder).expanduser() if folder else default

    def tokenizer(self, recipe: TokenizerRecipe, train: Split) -> Tokenizer:
        names = [name for name, field in train.fields_read.items() if isinstance(field, Text)]
        with self.entry(train.digest, names, repr(recipe), code_of(type(recipe))) as folder:
            if not (path := folder / "tokenizer.json").exists():
                write_text(path, recipe.fit(_Texts(train, names)).to_str())
        return Tokenizer.from_file(str(path))

    def tokenised(
        self,
        split: Split,
        preprocessor: Preprocessor,
        labels: Sequence[str],
        keep_text: bool,
        learned: Mapping[str, Any] | None = None,
    ) -> Dataset:
        """Memory-mapped rows with each field's cache columns, and their number under `row`."""
        fields = split.fields_read
        learned = join_learned(fields, labels, learned or {})
        encoder = Encoder(fields, preprocessor, learned, keep_values=keep_text)
        settings = vars(preprocessor) | {"tokenizer": preprocessor.tokenizer.to_str()}
        classes = [Preprocessor, Encoder, Cache, Field, spelling_in, *map(type, fields.values())]
        described = {name: (type(field), vars(field)) for name, field in fields.items()}
        key = settings, described, learned, keep_text, [*map(code_of, dict.fromkeys(classes))]

        def encode(chunk: dict[str, list[Any]], rows: list[int]) -> dict[str, list[Any]]:
            records = split.records(chunk, first_row=rows[0])
            return {"row": rows} | encoder(records, lambda i: split.where(rows[i]))

        features = Features.from_arrow_schema(pa.schema({"row": pa.int32()} | encoder.types))
        return self.mapped(split, encode, features, key)

    def mapped(
        self, split: Split, encode: Callable[..., Any], features: Features, key: object
    ) -> Dataset:
        """`encode` of each chunk and its row numbers. `key` is all else that it depends on."""
        with self.entry(split.digest, key) as folder:
            if not (path := folder / "rows.arrow").exists():
                split.rows.map(
                    encode,
                    batched=True,
                    batch_size=CHUNK,
                    with_indices=True,
                    remove_columns=split.rows.column_names,
                    features=features,
                    cache_file_name=str(path),
                    new_fingerprint=folder.name,
                    desc=f"Tokenising {split.name}",
                )
        return Dataset.from_file(str(path))

    @contextmanager
    def entry(self, *key: object) -> Iterator[Path]:
        """A locked folder for the block to fill. It is as an earlier block left it, or empty."""
        folder = self.folder / hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not (was_whole := _is_whole(folder)):
                if (folder / SIZES).exists():
                    log.info("The cache in %s is damaged, and is built again.", folder)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(exist_ok=True)
            yield folder
            if not was_whole:
                write_json(folder / SIZES, _sizes(folder))


def _sizes(folder: Path) -> dict[str, int]:
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {str(path.relative_to(folder)): path.stat().st_size for path in files}


def _is_whole(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / SIZES).read_bytes()).items() <= _sizes(folder).items())
    except (OSError, ValueError):
        return False


def code_of(thing: Any) -> str:
    """Code is part of each key: in a template, people edit it."""
    try:
        return Path(inspect.getfile(thing)).read_text(encoding="utf-8")
    except (OSError, TypeError):  # a class from a notebook has no file, so it is never cached
        return secrets.token_hex()

"""Fit each tokenizer and tokenise each split once, keyed on content."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
from datasets import Dataset, Features, List, Value
from filelock import FileLock
from tokenizers import Tokenizer

from seqlab.data.preprocess import Preprocessor, Text
from seqlab.data.splits import CHUNK, Split
from seqlab.data.tokenizers import TokenizerRecipe
from seqlab.errors import InputError
from seqlab.outputs.files import write_text

IDS, NUMBER, FLAG, TEXT = List(Value("int32")), Value("int32"), Value("bool"), Value("string")
COLUMNS: dict[str, dict[str, Any]] = {
    "text": {"source_ids": IDS, "source_length": NUMBER, "source_cut": FLAG},
    "target": {"target_ids": IDS, "target_length": NUMBER, "target_cut": FLAG},
    "pair": {},  # its tokens join the text's
    "label": {"label_id": NUMBER},
}


@dataclass
class _Texts:
    split: Split

    def __iter__(self) -> Iterator[list[str]]:
        return (
            [x for key in chunk if key != "label" for x in chunk[key]]
            for chunk in self.split.chunks()
        )


class Cache:
    def __init__(self, folder: str | None = None) -> None:
        default = Path(datasets.config.HF_DATASETS_CACHE) / "seqlab"
        self.folder = Path(folder).expanduser() if folder else default

    def tokenizer(self, recipe: TokenizerRecipe, train: Split) -> Tokenizer:
        path = self._entry(".json", train.digest, repr(recipe), code_of(type(recipe)))
        with FileLock(f"{path}.lock"):
            if not path.exists():
                write_text(path, recipe.fit(_Texts(train)).to_str())
        return Tokenizer.from_file(str(path))

    def tokenised(
        self, split: Split, preprocessor: Preprocessor, labels: Sequence[str], keep_text: bool
    ) -> Dataset:
        """Memory-mapped rows with the `COLUMNS` of the split's fields, and their row number."""
        settings = vars(preprocessor) | {"tokenizer": preprocessor.tokenizer.to_str()}
        key = settings, list(labels), keep_text, code_of(Preprocessor), code_of(Cache)
        features = {"row": NUMBER}
        for field in split.columns:
            features |= COLUMNS[field] | ({field: TEXT} if keep_text else {})

        def encode(chunk: dict[str, list[Any]], rows: list[int]) -> dict[str, list[Any]]:
            records = split.records(chunk, first_row=rows[0])
            out: dict[str, list[Any]] = {"row": rows, **records}
            texts: Sequence[Text] = records["text"]
            if "pair" in records:
                texts = list(zip(records["text"], records["pair"], strict=True))
            out |= _side("source", *preprocessor.sources(texts))
            if "target" in records:
                out |= _side("target", *preprocessor.targets(records["target"]))
            if "label" in records:
                out["label_id"] = _label_ids(records["label"], labels, rows, split)
            return {name: out[name] for name in features}

        return self.mapped(split, encode, Features(features), key)

    def mapped(
        self, split: Split, encode: Callable[..., Any], features: Features, key: object
    ) -> Dataset:
        """`encode` of each chunk and its row numbers. `key` is all else that it depends on."""
        path = self._entry(".arrow", split.digest, key)
        with FileLock(f"{path}.lock"):
            if not path.exists():
                split.rows.map(
                    encode,
                    batched=True,
                    batch_size=CHUNK,
                    with_indices=True,
                    remove_columns=split.rows.column_names,
                    features=features,
                    cache_file_name=str(path),
                    new_fingerprint=path.stem,
                    desc=f"Tokenising {split.name}",
                )
        return Dataset.from_file(str(path))

    def _entry(self, suffix: str, *key: object) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / (hashlib.sha256(repr(key).encode()).hexdigest()[:32] + suffix)


def code_of(thing: Any) -> str:
    """Code is part of each key: in a template, people edit it."""
    return Path(inspect.getfile(thing)).read_text(encoding="utf-8")


def _side(name: str, ids: list[list[int]], cut: list[bool]) -> dict[str, list[Any]]:
    return {f"{name}_ids": ids, f"{name}_length": list(map(len, ids)), f"{name}_cut": cut}


def _label_ids(found: list[str], labels: Sequence[str], rows: list[int], split: Split) -> list[int]:
    ids = {label: i for i, label in enumerate(labels)}
    for row, label in zip(rows, found, strict=True):
        if label not in ids:
            raise InputError(
                f"{split.where(row)} has the label {label!r}, but the model knows only "
                f"{list(labels)!r:.200}: mend the row, or list every label in data.label_names."
            )
    return [ids[label] for label in found]

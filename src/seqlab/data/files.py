"""The user's own texts: a file or a folder for each split."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from datasets import Dataset, Features, Value

from seqlab.data.module import TextDataModule
from seqlab.data.readers import Keys, Unit, read_texts
from seqlab.errors import InputError


class FileData(TextDataModule):
    def __init__(
        self,
        train: str | None = None,
        validation: str | None = None,
        test: str | None = None,
        unit: Unit | None = None,
        encoding: str = "utf-8-sig",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        given = {"train": train, "validation": validation, "test": test}
        self.paths = {split: Path(path).expanduser() for split, path in given.items() if path}
        self.unit, self.encoding = unit, encoding
        if not self.paths:
            raise InputError("Name your texts with data.train=, a file or a folder.")
        if set(self.columns) != {"text"}:
            raise InputError(
                "data=files reads texts alone, to pretrain on. For labels or targets, use "
                "data=hub with data.path= a folder of Parquet files."
            )

    def load(self) -> Mapping[str, Dataset]:
        return {split: self._read(split, path) for split, path in self.paths.items()}

    def _read(self, split: str, path: Path) -> Dataset:
        column, keys = (
            self.columns["text"],
            Keys(f"data.{split}", "data.encoding", "data.text_column"),
        )
        unit: Unit = self.unit or ("file" if path.is_dir() else "line")

        def records() -> Iterator[dict[str, str]]:
            for file in _text_files(path) if path.is_dir() else [path]:
                for text in read_texts(file, self.encoding, column, unit, keys):
                    yield {column: text}

        # This first reading also lets a bad line's message out: `datasets` would wrap it.
        digest, count = hashlib.sha256(), 0
        for record in records():
            digest.update(json.dumps(record).encode())
            count += 1
        if not count:
            return Dataset.from_dict({})
        features, cache_dir = Features({column: Value("string")}), str(self.cache.folder)
        return Dataset.from_generator(
            records, features, cache_dir, fingerprint=digest.hexdigest()[:32]
        )


def _text_files(folder: Path) -> list[Path]:
    """At any depth, without the hidden ones that editors and file systems leave about."""
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() == ".txt" and path.is_file()
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise InputError(f"There is no .txt file in {folder}: name another folder, or a file.")
    return found

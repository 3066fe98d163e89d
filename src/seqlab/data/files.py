"""The user's own data: a file, a folder or two aligned files for each split."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from datasets import Dataset, Features, Value

from seqlab.data.module import TextDataModule
from seqlab.data.schema import class_field, file_column
from seqlab.data.splits import WHERE
from seqlab.errors import InputError
from seqlab.readers.base import Format, Settings, Unit
from seqlab.readers.records import read_columns


class FileData(TextDataModule):
    def __init__(
        self,
        train: str | None = None,
        validation: str | None = None,
        test: str | None = None,
        train_target: str | None = None,
        validation_target: str | None = None,
        test_target: str | None = None,
        encoding: str = "utf-8",
        format: Format | None = None,
        unit: Unit | None = None,
        delimiter: str | None = None,
        quoting: bool | None = None,
        header: list[str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.settings = Settings(encoding, format, unit, delimiter, quoting, header, "data.")
        given = {
            "train": (train, train_target),
            "validation": (validation, validation_target),
            "test": (test, test_target),
        }
        for split, (path, answers) in given.items():
            if answers and not path:
                raise InputError(f"data.{split}_target= needs its sources in data.{split}=.")
        self.paths = {split: paths for split, paths in given.items() if paths[0]}
        if not self.paths:
            raise InputError("Name your data with data.train=, a file or a folder.")

    def load(self) -> Mapping[str, Dataset]:
        return {split: self._read(split) for split in self.paths}

    def _read(self, split: str) -> Dataset:
        # This first reading also lets a bad line's message out: `datasets` would wrap it.
        digest, count, empty = hashlib.sha256(), 0, 0
        columns = list(self.columns_of(split).values())
        for row in self._rows(split):
            digest.update(json.dumps(row).encode())
            count, empty = count + 1, empty + (not row[columns[0]].strip())
        if empty and len(columns) > 1:
            self.settings.tell(f"{empty} of the {count} texts in {split} are empty, and are kept.")
        if not count:
            raise InputError(f"The {split} split has no rows: {self.paths[split][0]} is empty.")
        features = Features({name: Value("string") for name in [*columns, WHERE]})
        return Dataset.from_generator(
            lambda: self._rows(split),
            features,
            str(self.cache.folder),
            fingerprint=digest.hexdigest()[:32],
        )

    def _rows(self, split: str) -> Iterator[dict[str, str]]:
        path, answers = (Path(x).expanduser() if x else None for x in self.paths[split])
        assert path is not None
        columns = {
            name: file_column(self.fields[name], [column], f"data.{name}_column")
            for name, column in self.columns_of(split).items()
        }
        names, classes = self.label_names or [], class_field(self.fields)
        numbered = {str(i): name for i, name in enumerate(names) if str(i) not in names}
        for where, cells in read_columns(path, columns, self.settings, answers):
            if classes:
                cells[classes] = numbered.get(cells[classes], cells[classes])
            yield {self.columns[name]: cell for name, cell in cells.items()} | {WHERE: where}

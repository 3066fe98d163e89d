"""The user's own data: a file, a folder or two aligned files for each split."""

import hashlib
import json
from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import datasets
from datasets import Dataset, Features, List, Value

from seqlab.data.fields import texts_in
from seqlab.data.labels import as_whole_number, spelling_in
from seqlab.data.module import TextDataModule, named_tests
from seqlab.data.schema import class_field, file_column
from seqlab.data.splits import WHERE
from seqlab.errors import InputError
from seqlab.readers.base import Format, Settings, Unit
from seqlab.readers.records import read_columns


class FileData(TextDataModule):
    # Fields whose column's name comes from a checkpoint. A file may have the field's name instead.
    inherited_columns: Collection[str] = ()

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
        test_targets: Mapping[str, str | None] | None = None,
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
        targets = named_tests(test_targets)
        if alone := [split.removeprefix("test_") for split in targets if split not in self._tests]:
            raise InputError(
                f"data.test_targets.{alone[0]}= needs its sources in data.tests.{alone[0]}=."
            )
        given |= {split: (path, targets.get(split)) for split, path in self._tests.items()}
        self.paths = {split: paths for split, paths in given.items() if paths[0]}
        self._file_rows: dict[str, Sequence[int]] = {}
        if not self.paths:
            raise InputError("Name your data with data.train=, a file or a folder.")

    def load(self) -> Mapping[str, Dataset]:
        return {split: self._read(split) for split in self.paths}

    def test_sources(self) -> Mapping[str, str]:
        return {split: split for split in self._tests}

    def rows_in_file(self, split: str) -> Sequence[int] | None:
        return None if self.split(split).whole else self._file_rows.get(split)

    def _read(self, split: str) -> Dataset:
        # This first reading also lets a bad line's message out: `datasets` would wrap it.
        digest, count, empty = hashlib.sha256(), 0, 0
        with_lists, numbers = set[str](), array("q")
        columns = list(self.columns_of(split).values())
        for row in self._rows(split):
            digest.update(json.dumps(row).encode())
            numbers.append(row[WHERE].row)
            count, empty = count + 1, empty + (not str(row[columns[0]]).strip())
            with_lists.update(name for name, cell in row.items() if isinstance(cell, list))
        if empty and len(columns) > 1:
            self.settings.tell(f"{empty} of the {count} texts in {split} are empty, and are kept.")
        if not count:
            raise InputError(f"The {split} split has no rows: {self.paths[split][0]} is empty.")
        if numbers[-1] != count - 1 and Path(self.paths[split][0] or "").expanduser().is_file():
            self._file_rows[split] = numbers
        features = Features({name: Value("string") for name in [*columns, WHERE]})
        features.update(dict.fromkeys(with_lists, List(Value("string"))))

        def rows() -> Iterator[dict[str, Any]]:
            for row in self._rows(split):
                yield row | {name: texts_in(row[name]) for name in with_lists}

        with self.cache.entry(digest.hexdigest(), datasets.__version__) as folder:
            return Dataset.from_generator(rows, features, str(folder), fingerprint=folder.name)

    def _rows(self, split: str) -> Iterator[dict[str, Any]]:
        path, answers = (Path(x).expanduser() if x else None for x in self.paths[split])
        assert path is not None
        columns = {}
        for name, column in self.columns_of(split).items():
            spellings = [column, name] if name in self.inherited_columns else [column]
            columns[name] = file_column(self.fields[name], spellings, f"data.{name}_column")
        names, classes = self.label_names or [], class_field(self.fields)
        numbered = {
            str(i): name for i, name in enumerate(names) if spelling_in(names, str(i)) not in names
        }
        for where, cells in read_columns(path, columns, self.settings, answers):
            if classes:
                cells[classes] = numbered.get(as_whole_number(cells[classes]), cells[classes])
            yield {self.columns[name]: cell for name, cell in cells.items()} | {WHERE: where}

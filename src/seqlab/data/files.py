"""The user's own data: a file, a folder or two aligned files for each split."""

import json
from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import datasets
from datasets import Dataset, Features, List, Value

from seqlab.data.class_names import class_namer
from seqlab.data.fields import Text, texts_in
from seqlab.data.module import TextDataModule, named_tests
from seqlab.data.schema import (
    beside_columns,
    class_field,
    file_column,
    file_column_beside,
    parse_cell,
    with_role,
)
from seqlab.data.splits import WHERE
from seqlab.errors import InputError
from seqlab.outputs.files import files_below, write_json
from seqlab.readers.base import Column, Columns, ExtraCells, Format, Settings, Structured, Unit
from seqlab.readers.records import list_folder, read_columns
from seqlab.settings.code import code_of
from seqlab.settings.paths import is_test

SURVEY = "survey.json"  # beside a file's cached rows: what its first reading found
OTHER = " column"  # after the name of a column that is no field's own, to tell it from a field's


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
        extra_cells: ExtraCells | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.settings = Settings(encoding, format, unit, delimiter, quoting, header, "data.")
        self.settings.extra_cells = extra_cells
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

    def numbers_in_file(self, split: str) -> Sequence[int] | None:
        return self._file_rows.get(split)

    def _read(self, split: str) -> Dataset:
        wanted, (path, answers) = self._columns_of(split), self._paths(split)
        others = with_role(self.fields, "input", "training", "group")
        references = [name for name, x in wanted.items() if name not in others and not x.optional]
        if answers:  # an aligned file has the references
            may_lack = []
        elif is_test(split):  # which is then predicted, and not scored
            may_lack = references
        else:
            may_lack = self.read_if_present()
        read, left = list_folder(path, self.settings) if path.is_dir() else (_files_at(path), [])
        read += _files_at(answers)
        source = split, read, left, self.cache.digest_of(read), self.settings.silent()
        meaning = wanted, may_lack, self.columns, self.label_names, bool(self._label_codes)
        code = code_of(type(self), FileData)
        with self.cache.entry(source, meaning, code, datasets.__version__) as folder:
            if not (folder / SURVEY).exists():
                present = _with_values(path, wanted, may_lack, self.settings)
                write_json(folder / SURVEY, self._survey(split, present))
            survey = json.loads((folder / SURVEY).read_bytes())
            columns = {name: wanted[name] for name in survey["fields"]}
            for level, message in survey["messages"]:
                self.settings.log(level, message)
            if survey["numbers"]:
                self._file_rows[split] = survey["numbers"]
            names = [self._column_of(name) for name in columns]
            features = Features({name: Value("string") for name in [*names, WHERE]})
            features.update(dict.fromkeys(survey["with_lists"], List(Value("string"))))

            def rows() -> Iterator[dict[str, Any]]:
                for row in self._rows(split, columns, self.settings):
                    yield row | {name: texts_in(row[name]) for name in survey["with_lists"]}

            return Dataset.from_generator(rows, features, str(folder), fingerprint=folder.name)

    def _survey(self, split: str, columns: Columns) -> dict[str, Any]:
        """Read the file once outside `datasets`, which would hide a bad line's error in its own."""
        settings = self.settings.silent()
        with_lists, numbers, empty = set[str](), array("q"), 0
        first = self.columns[next(iter(columns))]
        texts = [name for name in columns if isinstance(self.fields.get(name), Text)]
        for row in self._rows(split, columns, settings):
            numbers.append(row[WHERE].row)
            for name in texts:  # the cache will not know an object from a text that spells one
                if isinstance(cell := row[column := self.columns[name]], Structured):
                    where, setting = row[WHERE].__str__, columns[name].setting
                    parse_cell(self.fields[name], cell, column, where, setting)
            empty += not str(row[first]).strip()
            with_lists.update(name for name, cell in row.items() if isinstance(cell, list))
        if not (count := len(numbers)):
            raise InputError(f"The {split} split has no rows: {self.paths[split][0]} is empty.")
        if empty and len(columns) > 1:
            settings.tell(f"{empty} of the {count} texts in {split} are empty, and are kept.")
        has_gaps = numbers[-1] != count - 1 and self._paths(split)[0].is_file()
        return {
            "fields": list(columns),
            "messages": settings.messages,
            "numbers": numbers.tolist() if has_gaps else None,
            "with_lists": sorted(with_lists),
        }

    def _paths(self, split: str) -> tuple[Path, Path | None]:
        path, answers = self.paths[split]
        return Path(path or "").expanduser(), Path(answers).expanduser() if answers else None

    def _columns_of(self, split: str) -> Columns:
        columns = {}
        for name, column in self.columns_of(split).items():
            spellings = [column, name] if name in self.inherited_columns else [column]
            setting, parts = f"data.{name}_column", self._column_parts.get(column, ())
            columns[name] = file_column(self.fields[name], spellings, setting, parts)
        for name, column in beside_columns(self.fields, self._column_settings).items():
            setting = f"data.{name}_column"
            columns[column + OTHER] = file_column_beside(column, setting, optional=column == name)
        if self._flag_columns and self._takes_flags():
            setting = columns.pop(class_field(self.fields) or "").setting
            for column in self._flag_columns:
                columns[column + OTHER] = Column([column], setting, categorical=True)
        return columns

    def _column_of(self, key: str) -> str:
        """For a key of `_columns_of`."""
        return key.removesuffix(OTHER) if key.endswith(OTHER) else self.columns[key]

    def _rows(self, split: str, columns: Columns, settings: Settings) -> Iterator[dict[str, Any]]:
        path, answers = self._paths(split)
        classes = class_field(self.fields) or ""
        is_numbered = classes in columns and not (columns[classes].listed or self._label_codes)
        to_name = class_namer(self.label_names or [], numbers_are_texts=True)
        for where, cells in read_columns(path, columns, settings, answers):
            if is_numbered:
                cells[classes] = to_name(cells[classes])
            yield {self._column_of(x): cell for x, cell in cells.items()} | {WHERE: where}


def _with_values(path: Path, columns: Columns, may_lack: list[str], settings: Settings) -> Columns:
    """Drop the columns that the file `may_lack`, if no row has a value in any of them."""
    lenient = {
        name: x._replace(optional=x.optional or name in may_lack) for name, x in columns.items()
    }
    records = read_columns(path, lenient, settings.silent()) if may_lack else ()
    if any(cells[name] not in (None, "", "[]") for _, cells in records for name in may_lack):
        return columns
    return {name: column for name, column in columns.items() if name not in may_lack}


def _files_at(path: Path | None) -> list[Path]:
    found = files_below(path) if path and path.is_dir() else [path]
    return [x for x in found if x and x.is_file()]

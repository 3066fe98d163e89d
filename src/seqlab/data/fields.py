"""The kinds of column that a task can read. A field takes its column from cell to tensor.

    cell --parse--> value --encode--> numbers, cached --collate--> a tensor in the batch

A field of your own overrides some of `parse`, `learn`, `encode` and `collate`.
"""

import json
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import field as with_options
from decimal import Decimal
from typing import Any, ClassVar, Literal

import pyarrow as pa
import torch
from torch import Tensor

from seqlab.data.batch import Row, Tokens
from seqlab.data.labels import FOR_LISTS, distinct_names, spelling_in
from seqlab.data.preprocess import Preprocessor
from seqlab.nn.sequences import concatenate

log = logging.getLogger(__name__)

# Where the column is needed. "input": always, also to predict. "reference", the right answer: to
# train and to score. "training": in the training split alone, as a weight for each example is.
# "group" is for data.group_column alone.
Role = Literal["input", "reference", "training", "group"]
ClassNames = tuple[Sequence[str], Mapping[str, str]]  # in order, and the name of each code


class RowError(ValueError):
    """For a method that gets many rows: the one with this `number` among them is refused."""

    def __init__(self, reason: object, number: int = 0) -> None:
        super().__init__(reason)
        self.number = number


@dataclass(frozen=True)
class Field:
    role: Role = "reference"
    optional: bool = False  # if so, it is read only when data.NAME_column is set
    replaces: tuple[str, ...] = with_options(default=(), kw_only=True)  # fields, if it is read
    # If so, data without a column of the field's own name is read too, and each cell is None.
    may_lack: bool = with_options(default=False, kw_only=True)

    # Further columns that `parse_in_row` finds in its row, unparsed, if the data has them.
    beside: ClassVar[tuple[str, ...]] = ()
    categorical: ClassVar[bool] = False  # cells are class names, or numbers that stand for names
    nested: ClassVar[bool] = False  # a cell may be a list or an object; a file gives it as JSON
    # With both of those: a cell is a list of classes, which `parse` gets divided and named.
    listed: ClassVar[bool] = False
    separator: ClassVar[str | None] = None  # of that list, unless data.label_separator is set
    takes_flags: ClassVar[bool] = False  # that list may be a 0 or 1 for each class instead
    whole_row: ClassVar[bool] = False  # it has no column: its cell is the JSON of all columns
    most_items: ClassVar[int] = 2**20  # in a value that is a list

    @property
    def has_plain_cells(self) -> bool:
        """Whether a cell is one value or a list of classes, and no layout of the field's own."""
        return self.listed if self.nested else not self.listed

    def parse(self, cell: Any) -> Any:
        """Check a cell, and return a value that JSON can hold. Cells from files are strings.

        A ValueError is reported with the cell's file and line.
        """
        return cell

    def parse_in_row(self, value: Any, row: Mapping[str, Any]) -> Any:
        """A second step, for a value that has to fit the parsed values of the row's other fields.

        The fields take this step in order, and each sees what the earlier ones have returned.
        """
        return value

    def for_split(self, rows: Iterable[Mapping[str, Any]], names: "ClassNames") -> "Field":
        """The field that reads one split, for a column that has to be read alike in all its rows.

        `rows` are as `parse` leaves them, and `names` is data.label_names. A `RowError` is reported
        with its file and line. The other splits start from the field that train gets.
        """
        return self

    def for_new_inputs(self) -> "Field":
        """The field that reads this column to predict, if that asks less of a cell."""
        return self

    def as_text(self, value: Any) -> str:
        """How an input is shown in the predictions."""
        return value if isinstance(value, str) else json.dumps(value)

    def learn(self, values: Iterable[Any]) -> Any:
        """What to remember of the training split, as plain values. The checkpoint keeps it."""
        return None

    def encode(self, value: Any, learned: Any) -> Any:
        """A number or a list of numbers. A ValueError is reported with the file and line."""
        return value

    def collate(self, encoded: list[Any]) -> Any:
        return torch.tensor(encoded)

    # These three store an encoded value in the cache. JSON serves any field.

    def cache_types(self, name: str) -> dict[str, pa.DataType]:
        return {f"{name}_json": pa.string()}

    def to_cache(self, name: str, encoded: list[Any]) -> dict[str, list[Any]]:
        return {f"{name}_json": [json.dumps(x) for x in encoded]}

    def from_cache(self, name: str, row: Row) -> Any:
        return json.loads(row[f"{name}_json"])


@dataclass(frozen=True)
class Number(Field):
    """In the batch: float32, shape (batch,)."""

    def parse(self, cell: Any) -> Any:
        if isinstance(cell, str):
            cell = _read_number(cell)
        is_number = isinstance(cell, int | float | Decimal)
        if not (is_number and abs(float(cell)) <= torch.finfo(torch.float32).max):  # or NaN
            raise ValueError("a finite number is needed")
        return float(cell)


@dataclass(frozen=True)
class Numbers(Number):
    """A list of one length, such as a teacher's logits. In the batch: float32, (batch, length)."""

    nested = True

    def parse(self, cell: Any) -> list[float]:
        if isinstance(cell, str):
            with suppress(ValueError):
                cell = json.loads(cell)
        if not isinstance(cell, list):
            raise ValueError("a list of numbers is needed, such as [0.2, 0.8]")
        return [Number.parse(self, x) for x in cell]

    def learn(self, values: Iterable[list[float]]) -> int:
        return len(next(iter(values)))

    def encode(self, value: list[float], learned: int) -> list[float]:
        if len(value) != learned:
            raise ValueError(f"has {len(value)} numbers, and the first training row has {learned}")
        return value


@dataclass(frozen=True)
class WholeRow(Field):
    """All of a row's columns as a dict, for a task's own `encode`. A table's cells are texts."""

    may_lack: bool = with_options(default=True, kw_only=True)

    nested = whole_row = True

    def parse(self, cell: Any) -> Any:
        return json.loads(cell or "{}")


@dataclass(frozen=True)
class Label(Field):
    """One class name. In the batch: its index among the names, shape (batch,)."""

    # What the user is told to do if the column turns out to hold scores.
    for_scores: str = with_options(default="use a task with a Number field", compare=False)

    for_lists: ClassVar[str] = FOR_LISTS

    categorical = True

    def parse(self, cell: Any) -> str:
        if isinstance(cell, list):
            raise ValueError("one label is needed, since this task is not multi-label")
        if not isinstance(cell, str | int | float) or cell != cell:  # NaN marks a gap
            raise ValueError("a label is needed")
        return str(cell)

    def learn(self, values: Iterable[str]) -> list[str]:
        names = distinct_names(values)
        for folded, count in Counter(name.casefold() for name in names).items():
            if count > 1:
                log.warning("%d labels are %r in different cases, and count apart.", count, folded)
        return names

    def encode(self, value: str, learned: Sequence[str]) -> int:
        if (value := spelling_in(learned, value)) not in learned:
            raise ValueError(
                f"has the label {value!r}, but the model knows only {list(learned)!r:.200} "
                "(data.label_names can list more)"
            )
        return learned.index(value)

    def cache_types(self, name: str) -> dict[str, pa.DataType]:
        return {f"{name}_id": pa.int32()}

    def to_cache(self, name: str, encoded: list[int]) -> dict[str, list[Any]]:
        return {f"{name}_id": encoded}

    def from_cache(self, name: str, row: Row) -> int:
        return int(row[f"{name}_id"])


@dataclass(frozen=True)
class Text(Field):
    """Tokenised after `prefix`, and cut to `max_source_length`. In the batch: `Tokens`.

    Only `Text` and its subclasses reach the vocabulary.
    """

    role: Role = "input"
    limit: ClassVar[str] = "max_source_length"
    is_written: ClassVar[bool] = False  # by the model, so the tokenizer has to give it back intact
    is_exact: ClassVar[bool] = False  # every byte is scored, so even white space has to be kept

    def parse(self, cell: Any) -> Any:
        if not isinstance(cell, str):
            raise ValueError("text is needed")
        return cell

    def texts(self, value: Any) -> list[str]:
        """Those in a parsed value, which the tokenizer is fitted on and checked with."""
        return texts_in(value)

    def tokenise(self, texts: list[Any], preprocessor: Preprocessor) -> tuple[list[Any], ...]:
        """Each text's ids, whether it was cut, and any further lists that `to_cache` takes.

        This takes the place of `encode`, for speed.
        """
        return preprocessor.sources(texts)

    def collate(self, encoded: list[Tensor]) -> Tokens:
        return Tokens(*concatenate(encoded))

    def cache_name(self, name: str) -> str:
        """A row has the ids of the field "text" in `source_ids`, and any other's in `NAME_ids`."""
        return "source" if name == "text" else name

    def cache_types(self, name: str) -> dict[str, pa.DataType]:
        types = {"ids": pa.list_(pa.int32()), "length": pa.int32(), "cut": pa.bool_()}
        return {f"{self.cache_name(name)}_{part}": kind for part, kind in types.items()}

    def to_cache(self, name: str, encoded: list[tuple[Any, ...]]) -> dict[str, list[Any]]:
        ids, *others = map(list[Any], zip(*encoded, strict=True))
        return dict(zip(self.cache_types(name), [ids, list(map(len, ids)), *others], strict=True))

    def from_cache(self, name: str, row: Row) -> Any:
        return row[f"{self.cache_name(name)}_ids"]


@dataclass(frozen=True)
class Target(Text):
    """A text that the model has to write. It gets no prefix, and is cut to `max_target_length`.

    A cell may list several right answers. The batch has the tokens of the first, and the metrics
    get them all.
    """

    role: Role = "reference"
    limit = "max_target_length"
    most_items = 1000
    is_written = True

    def parse(self, cell: Any) -> Any:
        if not (isinstance(cell, list) and cell):
            return super().parse(cell)
        texts = [Text.parse(self, x) for x in cell]
        return texts if len(texts) > 1 else texts[0]

    def tokenise(
        self, texts: list[Any], preprocessor: Preprocessor
    ) -> tuple[list[list[int]], list[bool]]:
        return preprocessor.targets(texts)


@dataclass(frozen=True)
class Pair(Text):
    """A second text. Its tokens join those of the field `follows`, after a separator."""

    optional: bool = True
    follows: str = "text"

    def cache_types(self, name: str) -> dict[str, pa.DataType]:
        return {}


# The columns that every data config has a setting for, as a DataModule reads them without a task.
STANDARD_FIELDS: Mapping[str, Field] = {
    "text": Text(),
    "pair": Pair(),
    "label": Label(),
    "target": Target(),
}


def texts_in(value: str | list[str]) -> list[str]:
    """For the value of a `Text` field, which is a list if it is a target with several answers."""
    return value if isinstance(value, list) else [value]


def _read_number(cell: str) -> float | None:
    """Spreadsheets write 1200.5 as 1,200.5 or 1.200,5 or 1 200,5, by their language."""
    text = unicodedata.normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
        raise ValueError("its comma could mark decimals or thousands, so write it without one")
    grouped = re.fullmatch(r"[+-]?[1-9]\d{0,2}([ ,.'])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", text)
    if grouped and not re.fullmatch(r"[+-]?\d+\.\d+", text):  # in 1.200, the point is decimal
        text = text.replace(grouped[1], "")
    is_number = re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", text)
    return float(text.replace(",", ".")) if is_number else None

"""A task's fields taken together: which are read where, and how a chunk of rows is encoded."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import pyarrow as pa

from seqlab.data.batch import Example, Row
from seqlab.data.examples import RESERVED, TYPES, RowEncoder
from seqlab.data.fields import Field, Label, Pair, Role, RowError, Target, Text, texts_in
from seqlab.data.labels import spelling_in
from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError
from seqlab.readers import base
from seqlab.readers.base import Column, Structured

Fields = Mapping[str, Field]
Records = dict[str, list[Any]]  # parsed values, by field


def with_role(fields: Fields, *roles: Role) -> dict[str, Field]:
    return {name: field for name, field in fields.items() if field.role in roles}


def in_use(fields: Fields, given: Collection[str]) -> dict[str, Field]:
    """A field that replaces others counts if it is `given`, and they then do not."""
    replaced = {x for name in given if name in fields for x in fields[name].replaces}
    kept = {name: field for name, field in fields.items() if name not in replaced}
    return {name: field for name, field in kept.items() if name in given or not field.replaces}


def needed_in(fields: Fields, split: str) -> dict[str, Field]:
    return dict(fields) if split == "train" else with_role(fields, "input", "reference", "group")


def reference_name(fields: Fields) -> str | None:
    """The field that predictions are compared with."""
    return next(iter(with_role(fields, "reference")), None)


def class_field(fields: Fields) -> str | None:
    """The field whose classes the model predicts. `data.label_names` applies to it."""
    references = with_role(fields, "reference")
    return next((name for name, field in references.items() if field.categorical), None)


def split_learned(fields: Fields, learned: Mapping[str, Any]) -> tuple[list[str], dict[str, Any]]:
    """The predicted classes, which a checkpoint keeps as its `labels`, and all the rest."""
    others = dict(learned)
    return list(others.pop(class_field(fields) or "", [])), others


def join_learned(
    fields: Fields, labels: Sequence[str], others: Mapping[str, Any]
) -> dict[str, Any]:
    name = class_field(fields)
    return {**others, name: list(labels)} if name else dict(others)


def choose_columns(
    fields: Fields, named: Mapping[str, str], unset: Sequence[str]
) -> dict[str, str]:
    """Each field's column: the one that data.NAME_column names, or else the field's own name.

    `unset` are the standard fields whose setting is null: the data has no such column.
    """
    columns = {}
    for name, field in in_use(fields, named).items():
        if name in RESERVED:
            raise InputError(f"A field cannot be called {name!r}: rename it in the task's fields.")
        if name in named or not (field.optional or name in unset):
            columns[name] = named.get(name, name)
        elif not field.optional:
            raise InputError(
                f"This task reads a {name} column, and the data names none: "
                f"choose another model= or data=, or set data.{name}_column."
            )
    inputs = {columns[name] for name in with_role(fields, "input") if name in columns}
    for name, field in with_role(fields, "reference").items():
        if columns.get(name) in inputs and not isinstance(field, Text):  # a text may be copied
            raise InputError(f"One column has two roles in {columns}: name another.")
    return columns


def beside_columns(fields: Fields, named: Mapping[str, Any]) -> dict[str, str]:
    """The column for each name in the fields' `beside`, as in {"system": "system_prompt"}.

    `named` has the settings: system_column=system_prompt renames that column, and null drops it.
    """
    names = [name for field in fields.values() for name in field.beside if name not in fields]
    return {name: column for name in names if (column := named.get(f"{name}_column", name))}


def file_column_beside(column: str, setting: str, optional: bool) -> Column:
    """For one of `beside_columns`. Its cell may be a text, a number, a list or an object."""
    return Column([column], setting, nested=True, has_numbers=True, optional=optional)


def file_column(
    field: Field, names: Sequence[str], setting: str, parts: Sequence[str] = ()
) -> Column:
    """What a file reader needs to know of a field."""
    kind = field.categorical, field.nested, isinstance(field, Target), field.listed
    has_numbers = field.nested and not (field.categorical or isinstance(field, Text))
    return Column(names, setting, *kind, field.may_lack, has_numbers, parts, field.whole_row)


def parse_cell(field: Field, cell: Any, column: str, where: Callable[[], str], setting: str) -> Any:
    try:
        if isinstance(cell, str) and len(cell) > base.MAX_RECORD:
            raise ValueError(f"a cell has at most {base.MAX_RECORD:,} characters")
        value = field.parse(cell)
        is_structured = isinstance(cell, Structured) and isinstance(field, Text)
        if is_structured and cell in cast(Text, field).texts(value):
            raise ValueError("text is needed, and the task cannot read this list or object")
        if isinstance(value, list) and len(value) > field.most_items:
            raise ValueError(f"its {len(value):,} items are over the limit of {field.most_items:,}")
        return value
    except ValueError as error:
        raise bad_cell(where(), cell, column, str(error), setting) from error


def parse_rows(fields: Fields, records: Records, where: Callable[[int], str]) -> Records:
    """The fields' `parse_in_row`, for a chunk of parsed values and the cells `beside` them."""
    for name, field in fields.items():
        if type(field).parse_in_row is not Field.parse_in_row:
            values: list[Any] = []
            for number, cells in enumerate(zip(*records.values(), strict=True)):
                row = dict(zip(records, cells, strict=True))
                try:
                    values.append(field.parse_in_row(row[name], row))
                except ValueError as error:
                    raise InputError(f"{where(number)} {error}: fix the row.") from error
            records = records | {name: values}
    return {name: records[name] for name in fields}


def bad_cell(where: str, cell: Any, column: str, reason: str, setting: str) -> InputError:
    found = "nothing" if cell is None else f"{cell!r:.40}"
    return InputError(
        f"{where} has {found} in column {column!r}, and {reason}: fix the row, or set {setting}."
    )


@dataclass(frozen=True)
class Encoder:
    """From parsed values to the columns of the cache, the same way in training and prediction."""

    fields: Fields
    preprocessor: Preprocessor
    learned: Mapping[str, Any]
    keep_values: bool = False  # also keep each value as it was read, under its field's name
    by_row: RowEncoder | None = None  # the task's own `encode`, in place of the fields' tokens

    @property
    def types(self) -> dict[str, pa.DataType]:
        types = dict(TYPES) if self.by_row else {}
        for name, field in self.fields.items():
            types |= {} if self.by_row else field.cache_types(name)
            types |= dict.fromkeys(self._kept(name, []), pa.string())
        return types

    def __call__(self, records: Records, where: Callable[[int], str]) -> dict[str, list[Any]]:
        """`where` names the place of the chunk's nth row."""
        columns: dict[str, list[Any]] = {}
        for name in self.fields:
            columns |= self._kept(name, records[name])
        if self.by_row:
            others = (name for name, field in self.fields.items() if not isinstance(field, Text))
            values = records | {name: self._encode(name, records[name], where) for name in others}
            return columns | self.by_row(values, self.preprocessor, self.learned, where)
        for name, field in self.fields.items():
            if not isinstance(field, Text):
                columns |= field.to_cache(name, self._encode(name, records[name], where))
            elif not isinstance(field, Pair):
                try:
                    ids, *more = field.tokenise(self._with_pairs(name, records), self.preprocessor)
                except RowError as error:
                    raise InputError(f"{where(error.number)} {error}: fix the row.") from error
                self.preprocessor.check_lengths(ids, field.limit, where)
                columns |= field.to_cache(name, list(zip(ids, *more, strict=True)))
        return columns

    def _kept(self, name: str, values: list[Any]) -> dict[str, list[str]]:
        field = self.fields[name]
        if not self.keep_values:
            return {}
        if isinstance(field, Target):
            several = [json.dumps(x) if isinstance(x, list) else "" for x in values]
            return {name: [texts_in(x)[0] for x in values], f"{name}_all": several}
        if isinstance(field, Label) and _is_string(field):
            return {name: [spelling_in(self.learned.get(name) or [], x) for x in values]}
        if isinstance(field, Label) and field.listed:
            known = self.learned.get(name) or []
            values = [[spelling_in(known, x) for x in names] for names in values]
        return {name: [x if _is_string(field) else json.dumps(x) for x in values]}

    def _encode(self, name: str, values: list[Any], where: Callable[[int], str]) -> list[Any]:
        field, learned, encoded = self.fields[name], self.learned.get(name), list[Any]()
        for value in values:
            try:
                encoded.append(field.encode(value, learned))
            except ValueError as error:
                raise InputError(f"{where(len(encoded))} {error}: fix the row.") from error
        return encoded

    def _with_pairs(self, name: str, records: Records) -> list[Any]:
        for other, field in self.fields.items():
            if isinstance(field, Pair) and field.follows == name:
                return list(zip(records[name], records[other], strict=True))
        if isinstance(self.fields[name], Target):
            return [texts_in(value)[0] for value in records[name]]
        return records[name]


def length_columns(fields: Fields) -> dict[str, Text]:
    """The fields that have tokens of their own, under the prefix of their cache columns."""
    texts = {name: x for name, x in fields.items() if isinstance(x, Text) and x.cache_types(name)}
    return {field.cache_name(name): field for name, field in texts.items()}


def lengths_among(fields: Fields, columns: Collection[str]) -> list[str]:
    """Those of an encoded split's `columns` by which its rows are batched."""
    names = (f"{prefix}_length" for prefix in [*length_columns(fields), "examples"])
    return [name for name in names if name in columns]


def collate_fields(fields: Fields, rows: list[Row]) -> dict[str, Any]:
    """Leaves out the fields that these rows lack, as rows to predict lack their references."""
    return {
        name: field.collate([field.from_cache(name, row) for row in rows])
        for name, field in fields.items()
        if any(column in rows[0] for column in field.cache_types(name))
    }


def examples_of(fields: Fields, rows: list[Row]) -> list[Example]:
    """Empty for training rows, which do not keep their values."""
    inputs = [name for name in with_role(fields, "input") if name in rows[0]]
    if not inputs:
        return []
    reference = next((x for x in with_role(fields, "reference") if x in rows[0]), inputs[0])

    def read(row: Row, name: str) -> Any:
        if several := row.get(f"{name}_all"):
            return json.loads(several)
        return str(row[name]) if _is_string(fields[name]) else json.loads(row[name])

    def text(row: Row) -> str:
        return "\t".join(fields[name].as_text(read(row, name)) for name in inputs)

    return [Example(int(row["row"]), text(row), read(row, reference)) for row in rows]


def _is_string(field: Field) -> bool:
    return (isinstance(field, Text) or field.categorical) and not field.nested

"""DataModules of version 0.1, which were told the task's one reference field through `require`."""

from typing import Any

from datasets import List, Value

from seqlab.data.fields import STANDARD_FIELDS
from seqlab.data.schema import Fields, reference_name

IDS, NUMBER, FLAG, TEXT = List(Value("int32")), Value("int32"), Value("bool"), Value("string")
FILES = {"train": "train*.parquet", "validation": "val*.parquet", "test": "test*.parquet"}
COLUMNS: dict[str, dict[str, Any]] = {
    "text": {"source_ids": IDS, "source_length": NUMBER, "source_cut": FLAG},
    "target": {"target_ids": IDS, "target_length": NUMBER, "target_cut": FLAG},
    "pair": {},
    "label": {"label_id": NUMBER},
}


def fields_for(learns_from: str | None) -> Fields:
    names = ["text", *["pair"] * (learns_from == "label"), *filter(None, [learns_from])]
    return {name: STANDARD_FIELDS[name] for name in names}


def require(data: Any, field: str | None) -> None:
    """Goes to the nearest `use_fields` that does not itself lead to a `require`."""
    fields = vars(data).pop("_fields_of_task", None) or fields_for(field)
    methods = (vars(cls).get("use_fields") for cls in type(data).__mro__)
    next(x for x in methods if x not in (None, _use_fields_through_require))(data, fields)


def prepare_subclass(cls: Any) -> None:
    if "require" in vars(cls):
        cls.use_fields = _use_fields_through_require


def _use_fields_through_require(data: Any, fields: Fields) -> None:
    data._fields_of_task = fields
    data.require(reference_name(fields))

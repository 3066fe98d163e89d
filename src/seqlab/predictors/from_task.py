"""Predict with a task's own `fields` and `predict`, for a task that has no predictor to do it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from lightning.fabric.utilities import move_data_to_device

from seqlab.contracts import DrawsSamples, implements
from seqlab.data.preprocess import Preprocessor
from seqlab.data.schema import Encoder, length_columns, parse_cell, parse_rows
from seqlab.errors import InputError
from seqlab.predictors.base import Answer
from seqlab.predictors.pipeline import Encoded, Pipeline


@dataclass
class TaskPredictor:
    model: Any  # the whole task, so that weights of its own move to the device too

    def start_input(self) -> None:
        if implements(predictor := self.model.given_predictor, DrawsSamples):
            predictor.start_input()

    def __call__(self, rows: list[dict[str, Any]]) -> list[Answer]:
        device = next(self.model.parameters()).device
        return self.model.answers(move_data_to_device(self.model.collator(rows), device))


class TaskPipeline(Pipeline):
    """An input is a dict by field, a tuple in the fields' order, or the only field's value."""

    def __init__(
        self, task: Any, inputs: list[str], preprocessor: Preprocessor, **limits: int | None
    ) -> None:
        predictor: Any = TaskPredictor(task)
        super().__init__(preprocessor, predictor, limits["batch_size"], limits["max_tokens"])
        self.answer_rows = predictor
        self.encoder = Encoder({x: task.fields[x] for x in inputs}, preprocessor, task.learned)

    @cached_property
    def model(self) -> Any:
        return self.predictor.model.model

    def _encode(self, window: list[Any], before: int) -> Encoded:
        def where(index: int) -> str:
            return f"Input {before + index + 1}"

        parsed = [self._parse(item, where(index)) for index, item in enumerate(window)]
        records = {name: [row[name] for row in parsed] for name in self.encoder.fields}
        columns = self.encoder(parse_rows(self.encoder.fields, records, where), where)
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        texts = length_columns(self.encoder.fields)
        lengths = np.array([columns[f"{prefix}_length"] for prefix in texts]).T
        cut = sum(any(row[f"{prefix}_cut"] for prefix in texts) for row in rows)
        return Encoded(lengths, cut, lambda batch: self.answer_rows([rows[i] for i in batch]))

    def _parse(self, item: Any, where: str) -> dict[str, Any]:
        fields = self.encoder.fields
        is_one_value = isinstance(item, list) and [x.nested for x in fields.values()] == [True]
        cells = item if isinstance(item, tuple | list) and not is_one_value else [item]
        if not isinstance(item, Mapping) and len(cells) == len(fields):
            item = dict(zip(fields, cells, strict=True))
        if not isinstance(item, Mapping) or fields.keys() - item.keys():
            raise InputError(f"{where} is {item!r:.60}, and the model reads {', '.join(fields)}.")
        return {
            name: parse_cell(field, item[name], name, lambda: where, f"{name}_field")
            for name, field in fields.items()
        }

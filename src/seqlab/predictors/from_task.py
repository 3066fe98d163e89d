"""Predict with a task's own `fields` and `predict`, for a task that has no predictor to do it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from lightning.fabric.utilities import move_data_to_device

from seqlab.data.preprocess import Preprocessor
from seqlab.data.schema import Encoder, length_columns, parse_cell
from seqlab.errors import InputError
from seqlab.predictors.base import Answer, as_answers
from seqlab.predictors.pipeline import Encoded, Pipeline


@dataclass
class TaskPredictor:
    model: Any  # the whole task, so that weights of its own move to the device too

    def __call__(self, rows: list[dict[str, Any]]) -> list[Answer]:
        device = next(self.model.parameters()).device
        predictions = self.model.predict(move_data_to_device(self.model.collator(rows), device))
        if predictions is None:
            raise InputError(
                f"{type(self.model).__name__} cannot predict: implement predict(batch)."
            )
        return as_answers(predictions)


class TaskPipeline(Pipeline):
    """An input is a dict by field, a tuple in the fields' order, or the only field's value."""

    def __init__(
        self, task: Any, inputs: list[str], preprocessor: Preprocessor, **limits: int | None
    ) -> None:
        predictor: Any = TaskPredictor(task)
        super().__init__(preprocessor, predictor, limits["batch_size"], limits["max_tokens"])
        self.answer_rows = predictor
        self.encoder = Encoder({x: task.fields[x] for x in inputs}, preprocessor, task.learned)

    def _encode(self, window: list[Any], before: int) -> Encoded:
        def where(index: int) -> str:
            return f"Input {before + index + 1}"

        parsed = [self._parse(item, where(index)) for index, item in enumerate(window)]
        columns = self.encoder({x: [row[x] for row in parsed] for x in self.encoder.fields}, where)
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        texts = length_columns(self.encoder.fields)
        lengths = np.array([columns[f"{prefix}_length"] for prefix in texts]).T
        cut = sum(any(row[f"{prefix}_cut"] for prefix in texts) for row in rows)
        return Encoded(lengths, cut, lambda batch: self.answer_rows([rows[i] for i in batch]))

    def _parse(self, item: Any, where: str) -> dict[str, Any]:
        fields = self.encoder.fields
        cells = item if isinstance(item, tuple | list) else [item]
        if not isinstance(item, Mapping) and len(cells) == len(fields):
            item = dict(zip(fields, cells, strict=True))
        if not isinstance(item, Mapping) or fields.keys() - item.keys():
            raise InputError(f"{where} is {item!r:.60}, and the model reads {', '.join(fields)}.")
        return {
            name: parse_cell(field, item[name], name, lambda: where, f"{name}_field")
            for name, field in fields.items()
        }

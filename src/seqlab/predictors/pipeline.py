"""From a stream of inputs to a stream of a task's answers, in order and in bounded memory."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from lightning.fabric.utilities import move_data_to_device

from seqlab.contracts import CountsCuts, DrawsSamples, implements
from seqlab.data.batch import Row
from seqlab.data.batching import LengthBatches
from seqlab.data.examples import RowEncoder, row_encoder
from seqlab.data.fields import Pair, Text
from seqlab.data.preprocess import Preprocessor
from seqlab.data.schema import (
    Encoder,
    Fields,
    beside_columns,
    in_use,
    lengths_among,
    parse_cell,
    parse_rows,
)
from seqlab.errors import InputError
from seqlab.nn.sequences import concatenate
from seqlab.outputs.cuts import Cuts
from seqlab.predictors.base import Answer
from seqlab.predictors.embedder import Embedder, Embedding

log = logging.getLogger(__name__)

WINDOW = 1024  # inputs that are read, sorted by length and answered before any is handed on


@dataclass
class Pipeline:
    """An input is a dict by field, a tuple in the fields' order, or the only field's value."""

    task: Any
    fields: Fields  # the inputs. An optional one is read if the first input has it.
    preprocessor: Preprocessor
    batch_size: int | None = 32
    max_tokens: int | None = None
    embedding: Embedding = field(default_factory=Embedding)

    @property
    def model(self) -> Any:
        return self.task.model

    @property
    def predictor(self) -> Any:
        """The helper of the task's `predict`, if it has one."""
        return self.task.given_predictor

    def predict(self, texts: Iterable[Any]) -> list[Answer]:
        """For each input, a dict with the answer under "prediction"."""
        return list(self.stream(texts))

    def stream(
        self, texts: Iterable[Any], on_batch: Callable[[int], object] = lambda size: None
    ) -> Iterator[Answer]:
        predictor, cuts = self.predictor, Cuts()
        if implements(predictor, DrawsSamples):
            predictor.start_input()
        if implements(predictor, CountsCuts):
            predictor.cuts = cuts

        def answer(rows: list[Row]) -> list[Answer]:
            device = next(self.task.parameters()).device
            answers = self.task.answers(move_data_to_device(self.task.collate_inputs(rows), device))
            on_batch(len(rows))
            return answers

        by_row = row_encoder(self.task)
        yield from self._in_order(texts, self.fields, self.preprocessor, answer, by_row)
        cuts.log("the input")

    def embed(self, texts: Iterable[Any]) -> torch.Tensor:
        """(texts, width). By default, the mean of the encoder's last states over the tokens."""
        preprocessor = self.embedding.preprocessor(self.preprocessor, self.model)
        embedder = Embedder(self.model, self.embedding, preprocessor)

        def answer(rows: list[Row]) -> list[Answer]:
            vectors = embedder(*concatenate([row["source_ids"] for row in rows]))
            return [{"prediction": vector} for vector in vectors]  # a GPU is not waited for

        batched = replace(self, max_tokens=self.max_tokens or embedder.tokens_at_once)
        answers = batched._in_order(texts, {"text": Text(), "pair": Pair()}, preprocessor, answer)
        vectors = [x["prediction"] for x in answers]
        return torch.stack(vectors).cpu() if vectors else torch.empty(0, 0)

    def _in_order(
        self,
        inputs: Iterable[Any],
        fields: Fields,
        preprocessor: Preprocessor,
        answer: Callable[[list[Row]], list[Answer]],
        by_row: RowEncoder | None = None,
    ) -> Iterator[Answer]:
        if isinstance(inputs, str):
            raise InputError("This takes a list of texts: write [text].")
        self.task.eval()
        remaining, total, cut = iter(inputs), 0, 0
        if not (first := list(islice(remaining, 1))):
            return
        fields, remaining = _given_in(first[0], fields), chain(first, remaining)
        encoder = Encoder(fields, preprocessor, self.task.learned, keep_values=True, by_row=by_row)
        sizes = lengths_among(fields, encoder.types)
        while window := list(islice(remaining, max(WINDOW, self.batch_size or 0))):
            rows = _encoded(window, encoder, total)
            total += len(rows)
            cut += sum(any(row.get(x.replace("_length", "_cut")) for x in sizes) for row in rows)
            lengths = np.array([[row[name] for name in sizes] for row in rows])
            answers: dict[int, Answer] = {}
            for batch in LengthBatches(lengths, self.batch_size, self.max_tokens):
                with torch.inference_mode():
                    answers.update(zip(batch, answer([rows[i] for i in batch]), strict=True))
            yield from (answers[i] for i in range(len(rows)))
        if cut:
            limit = preprocessor.max_source_length
            log.warning("%d of %d texts were cut to max_source_length=%d.", cut, total, limit)


def _given_in(item: Any, fields: Fields) -> Fields:
    given = [name for name, x in fields.items() if not x.optional]
    if isinstance(item, Mapping):
        given += item
    elif isinstance(item, list) and any(isinstance(x, Mapping) for x in item):
        given += (name for name, x in fields.items() if x.nested)
    elif isinstance(item, tuple | list) and len(item) == len(usual := in_use(fields, given)):
        return usual
    return {name: x for name, x in in_use(fields, given).items() if name in given}


def _encoded(window: list[Any], encoder: Encoder, before: int) -> list[Row]:
    """As the cache would give them. `before` is the number of inputs in earlier windows."""

    def where(index: int) -> str:
        return f"Input {before + index + 1}"

    parsed = [_parsed(item, encoder.fields, where(index)) for index, item in enumerate(window)]
    records = {name: [row[name] for row in parsed] for name in encoder.fields}
    for name in beside_columns(encoder.fields, {}):
        records[name] = [x.get(name) if isinstance(x, Mapping) else None for x in window]
    columns = encoder(parse_rows(encoder.fields, records, where), where)
    columns["row"] = list(range(before, before + len(window)))
    for name, values in columns.items():
        if isinstance(values[0], list):
            columns[name] = [np.array(x, dtype=None if x else np.int64) for x in values]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _parsed(item: Any, fields: Fields, where: str) -> dict[str, Any]:
    is_one_value = isinstance(item, list) and [x.nested for x in fields.values()] == [True]
    cells = item if isinstance(item, tuple | list) and not is_one_value else [item]
    if not isinstance(item, Mapping) and len(cells) == len(fields):
        item = dict(zip(fields, cells, strict=True))
    needed = {name for name, field in fields.items() if not field.may_lack}
    if not isinstance(item, Mapping) or needed - item.keys():
        raise InputError(f"{where} is {item!r:.60}, and the model reads {', '.join(fields)}.")
    return {
        name: parse_cell(field, item.get(name), name, lambda: where, f"{name}_field")
        for name, field in fields.items()
    }

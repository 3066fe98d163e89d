"""For a task with its own `encode`, which makes one or more examples of each whole row.

A row's examples stay in one batch, so batching, resuming and the ranks know of rows alone.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import getattr_static, signature
from typing import Any

import pyarrow as pa
import torch
from tokenizers import Tokenizer

from seqlab.data.batch import Row, Tokens
from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError
from seqlab.nn.sequences import concatenate

RESERVED = "row", "examples", "num_examples", "examples_per_row"  # rows and batches have these
EXAMPLES = "examples_json"
TYPES = {EXAMPLES: pa.string(), "examples_length": pa.int32(), "examples_cut": pa.bool_()}


@dataclass(frozen=True)
class Context:
    """All that `encode` may depend on besides its row, since the cache is keyed on these."""

    tokenizer: Tokenizer  # a copy, so `enable_truncation` may be called on it
    prefix: str
    max_source_length: int | None
    learned: Mapping[str, Any]
    settings: Mapping[str, Any]  # the task's `fixed_settings`
    preprocessor: Preprocessor  # the run's own, for a template that has special tokens


@dataclass(frozen=True)
class RowEncoder:
    task: Any  # its class
    settings: Mapping[str, Any]

    def __call__(
        self,
        values: Mapping[str, list[Any]],
        preprocessor: Preprocessor,
        learned: Mapping[str, Any],
        where: Callable[[int], str],
    ) -> dict[str, list[Any]]:
        """The cache's columns, from each field's `values`. `where` names the nth row's place."""
        source = preprocessor if preprocessor.special_tokens_in_text else preprocessor.for_text
        tokenizer = Tokenizer.from_str(source.tokenizer.to_str())
        limit = preprocessor.max_source_length
        context = Context(
            tokenizer, preprocessor.prefix, limit, learned, self.settings, preprocessor
        )
        encoded, lengths, cut = [], [], []
        for number, cells in enumerate(zip(*values.values(), strict=True)):
            try:
                examples = self.task.encode(dict(zip(values, cells, strict=True)), context)
            except ValueError as error:
                raise InputError(f"{where(number)} {error}: fix the row.") from error
            if not examples or any(name in examples[0] for name in RESERVED):
                raise InputError(
                    f"{where(number)} is encoded as {examples!r:.60}: return at least one example "
                    f"from encode(), with none of the keys {', '.join(RESERVED)}."
                )
            sizes = (len(x) for example in examples for x in example.values() if _is_ids(x))
            cut.append(any(example.get("is_cut") for example in examples))
            encoded.append(json.dumps(examples))
            lengths.append(len(examples) * max(sizes, default=1))
        return dict(zip(TYPES, [encoded, lengths, cut], strict=True))


def row_encoder(task: Any) -> RowEncoder | None:
    """None unless the task overrides `Task.encode`."""
    if getattr(task.encode, "__module__", None) == "seqlab.tasks.base":
        return None
    if "context" not in signature(task.encode).parameters:
        return None  # any other method of that name is the task's own helper
    if not isinstance(getattr_static(task, "encode"), classmethod | staticmethod):
        raise InputError("encode() is cached, so it cannot read the task: add @classmethod.")
    return RowEncoder(type(task), {name: getattr(task, name) for name in task.fixed_settings})


def collate_examples(rows: list[Row]) -> dict[str, Any]:
    """By key: `Tokens` for lists of integers, a tensor for numbers, and otherwise a list."""
    by_row = [json.loads(row[EXAMPLES]) for row in rows]
    examples = [example for own in by_row for example in own]
    batch: dict[str, Any] = {"num_examples": len(examples), "examples_per_row": [*map(len, by_row)]}
    for name in examples[0]:
        values = [example[name] for example in examples]
        if all(map(_is_ids, values)):
            batch[name] = Tokens(*concatenate(values))
        elif all(isinstance(value, int | float) for value in values):
            batch[name] = torch.tensor(values)
        else:
            batch[name] = values
    return batch


def _is_ids(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(x, int) for x in value)

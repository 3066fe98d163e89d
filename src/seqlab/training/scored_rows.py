"""Identify the rows that a plain LightningModule is scored on, from the batches that it gets.

A column is a tensor, an array or a list of texts in a batch, such as its images or its labels.
"""

from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from xxhash import xxh3_64, xxh3_64_intdigest

from seqlab.outputs.files import read_json, write_json

_VALIDATION_ROWS = ".validation_rows.npy"  # a file, since ddp_spawn tests in another process


class ScoredRows(Callback):
    """Writes, for each split: its number of rows, and a digest of each column that varies."""

    def __init__(self, path: Path) -> None:
        self.path, self.validation_rows = path, path.with_name(_VALIDATION_ROWS)
        self.columns: dict[int, list[int]] = {}
        self.rows: list[int] = []

    def _add(self, trainer: Trainer, batch: Any) -> None:
        if trainer.state.fn == "fit" or not trainer.is_global_zero:
            return
        columns = column_hashes(batch)
        for number, hashes in enumerate(columns):
            self.columns.setdefault(number, []).extend(hashes)
        # Of ragged columns, such as a graph's nodes and its label, the shortest counts the rows.
        size = min(map(len, columns), default=0)
        self.rows += map(hash, zip(*(x for x in columns if len(x) == size), strict=True))

    def _write(self, trainer: Trainer, split: str) -> None:
        if trainer.state.fn == "fit" or not trainer.is_global_zero:
            return
        varying = (x for x in self.columns.values() if len(set(x)) > 1)
        digests = [xxh3_64(np.array(x, dtype=np.uint64).tobytes()).hexdigest() for x in varying]
        distinct = np.unique(np.array(self.rows, dtype=np.int64))
        found = {"rows": len(self.rows), "distinct": len(distinct), "columns": digests}
        if split == "validation":
            np.save(self.validation_rows, distinct)
        elif self.validation_rows.exists():
            found["in_validation"] = int(np.isin(distinct, np.load(self.validation_rows)).sum())
        write_json(self.path, read_json(self.path) | {split: found})
        self.columns, self.rows = {}, []

    def clean_up(self, trainer: Trainer) -> None:
        if trainer.is_global_zero:
            self.validation_rows.unlink(missing_ok=True)

    def on_validation_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, *args: Any
    ) -> None:
        self._add(trainer, batch)

    def on_test_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, *args: Any
    ) -> None:
        self._add(trainer, batch)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._write(trainer, "validation")

    def on_test_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._write(trainer, "test")


def column_hashes(batch: Any) -> list[list[int]]:
    """For each column, a hash of each row. Zeros at a row's end are taken for padding."""
    return [[xxh3_64_intdigest(row.rstrip(b"\0")) for row in x] for x in _columns(batch)]


def _columns(node: Any) -> Iterator[list[bytes]]:
    if isinstance(node, torch.Tensor):
        if node.ndim and node.numel() and node.layout == torch.strided and not node.is_nested:
            rows = node.detach().reshape(len(node), -1).cpu()
            packed = rows.clone(memory_format=torch.contiguous_format).flatten().view(torch.uint8)
            yield [row.tobytes() for row in packed.numpy().reshape(len(node), -1)]
    elif isinstance(node, np.ndarray) and node.ndim and node.dtype != object:
        yield [row.tobytes() for row in node]
    elif isinstance(node, Mapping) or (is_dataclass(node) and hasattr(node, "__dict__")):
        for child in (node if isinstance(node, Mapping) else vars(node)).values():
            yield from _columns(child)
    elif isinstance(node, list | tuple):
        if node and all(isinstance(item, str | int | float) for item in node):
            yield [ascii(item).encode() for item in node]
        else:
            for child in node:
                yield from _columns(child)

"""Write down what the model answered when it was scored, and draw it."""

import json
import logging
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback, Trainer

from seqlab.outputs import run_pictures
from seqlab.outputs.files import write_jsonl
from seqlab.outputs.pictures import save_picture
from seqlab.training.ranks import gather

log = logging.getLogger(__name__)

SHOWN = "text", "reference", "prediction"  # the keys of a record that tables of samples show
ROW_GROUP = "row_group"  # under data.group_column, a record's key for the number of its group


class PredictionWriter(Callback):
    """Writes the records that a task's steps return, in the order of the data set.

    They are sorted in a temporary database, so that memory does not grow with the split.
    """

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    def on_test_start(self, trainer: Trainer, task: Any) -> None:
        if trainer.state.fn != "fit":
            self.waiting = sqlite3.connect("")
            self.waiting.execute("CREATE TABLE records (row INTEGER PRIMARY KEY, record TEXT)")
            self.last_batch, self.arrivals = None, count()

    def on_test_batch_end(
        self, trainer: Trainer, task: Any, outputs: Any, batch: Any, *args: Any
    ) -> None:
        if trainer.state.fn == "fit":
            return
        # A task's own step may return anything, such as None or its loss.
        by_rank = gather(trainer, outputs if isinstance(outputs, list) else [])
        if trainer.is_global_zero:
            # A record with no row number comes from a split that is read in its order.
            found = ({"row": next(self.arrivals)} | x for records in by_rank for x in records)
            rows = ((record["row"], json.dumps(record)) for record in found)
            self.waiting.executemany("INSERT INTO records VALUES (?, ?)", rows)
            self.last_batch = batch  # the shortest texts, which suit a picture

    def on_test_end(self, trainer: Trainer, task: Any) -> None:
        if trainer.state.fn == "fit":
            return
        with closing(self.waiting):
            if trainer.is_global_zero:
                self._write(trainer, task)
        del self.waiting, self.last_batch, self.arrivals

    on_validation_start: Any = on_test_start
    on_validation_batch_end: Any = on_test_batch_end
    on_validation_end: Any = on_test_end

    def _write(self, trainer: Trainer, task: Any) -> None:
        path = self.folder / predictions_name(trainer, task)
        if next(self._records(), None):
            write_jsonl(path, _with_row_and_group(self._records(), trainer))
        if trainer.validating or (path.name == "predictions.jsonl" and not task.only_predicts):
            self._draw(task)

    def _draw(self, task: Any) -> None:
        try:
            pictures = task.pictures(self._records(), self.last_batch)
        except Exception:
            log.exception("The pictures could not be drawn. The scores do not depend on them.")
            return
        for name, figure in pictures.items():
            save_picture(figure, run_pictures.path_for(self.folder, name), run_pictures.METADATA)

    def _records(self) -> Iterator[dict[str, Any]]:
        found = self.waiting.execute("SELECT record FROM records ORDER BY row")
        return (json.loads(record) for (record,) in found)


def predictions_name(trainer: Trainer, task: Any) -> str:
    """For the split that is being scored. seqlab-eval scores any split as a test."""
    if trainer.validating:
        return "val_predictions.jsonl"
    is_main = task.test_prefix in ("train", "val", "test")
    return "predictions.jsonl" if is_main else f"{task.test_prefix}_predictions.jsonl"


def groups_of(records: Iterable[dict[str, Any]]) -> np.ndarray:
    """Each record's group, numbered from 0. Without data.group_column, each is a group alone."""
    groups = [record.get(ROW_GROUP, place) for place, record in enumerate(records)]
    return np.unique(groups, return_inverse=True)[1]


def _with_row_and_group(
    records: Iterator[dict[str, Any]], trainer: Trainer
) -> Iterator[dict[str, Any]]:
    """With each row's number in the user's file, and its group."""
    data: Any = getattr(trainer, "datamodule", None)
    numbers = groups = None
    if hasattr(data, "rows_in_file"):
        split = "validation" if trainer.validating else data.test_split
        numbers, groups = data.rows_in_file(split), data.groups_of(split)
    for record in records:
        if groups is not None:
            record[ROW_GROUP] = int(groups[record["row"]])
        yield record | {"row": numbers[record["row"]]} if numbers else record

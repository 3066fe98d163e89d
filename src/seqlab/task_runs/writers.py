"""Write down a scored split: its predictions, its pictures, and what a reader has to know.

These are callbacks since, under ddp_spawn, only the ranks' own copies of the task have scored.
"""

import json
import logging
import math
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from seqlab.contracts import CountsCuts, implements
from seqlab.outputs import predictions
from seqlab.outputs.cuts import Cuts
from seqlab.outputs.files import read_json, read_jsonl, write_json, write_jsonl
from seqlab.outputs.pictures import save_picture
from seqlab.reports.bootstrap import Scorer, groups_of, resampled
from seqlab.runs.status import DETAILS, RESAMPLED, read_details
from seqlab.tasks.metrics import SummedMetric
from seqlab.training import lightning_internals as internals
from seqlab.training.metrics import named_figures
from seqlab.training.ranks import gather

log = logging.getLogger(__name__)

Record = dict[str, Any]  # a line of predictions.jsonl


class _SplitWriter(Callback):
    """Acts on each validation or test, apart from the validations within training."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    def start(self, trainer: Trainer, task: Any) -> None:
        pass

    def add(self, trainer: Trainer, outputs: Any, batch: Any) -> None:
        pass

    def end(self, trainer: Trainer, task: Any) -> None:
        pass

    def on_validation_start(self, trainer: Trainer, task: Any) -> None:
        if trainer.state.fn != "fit":
            self.start(trainer, task)

    def on_validation_batch_end(
        self, trainer: Trainer, task: Any, outputs: Any, batch: Any, *args: Any
    ) -> None:
        if trainer.state.fn != "fit":
            self.add(trainer, outputs, batch)

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        if trainer.state.fn != "fit":
            self.end(trainer, task)

    def on_test_start(self, trainer: Trainer, task: Any) -> None:
        self.start(trainer, task)

    def on_test_batch_end(
        self, trainer: Trainer, task: Any, outputs: Any, batch: Any, *args: Any
    ) -> None:
        self.add(trainer, outputs, batch)

    def on_test_end(self, trainer: Trainer, task: Any) -> None:
        self.end(trainer, task)

    def predictions_file(self, trainer: Trainer, task: Any) -> Path:
        prefix = _prefix(trainer, task)
        return self.folder / predictions.predictions_name(prefix, as_test=not trainer.validating)


class PredictionWriter(_SplitWriter):
    """Writes the records that a task's steps return, in the order of the data set.

    They are sorted in a temporary database, so that memory does not grow with the split.
    """

    def __init__(self, folder: str, draws_validation: bool) -> None:
        super().__init__(folder)
        self.draws_validation = draws_validation

    def start(self, trainer: Trainer, task: Any) -> None:
        self.waiting = sqlite3.connect("")
        self.waiting.execute("CREATE TABLE records (row INTEGER PRIMARY KEY, record TEXT)")
        self.last_batch, self.arrivals = None, count()

    def add(self, trainer: Trainer, outputs: Any, batch: Any) -> None:
        # A task's own step may return anything, such as None or its loss.
        by_rank = gather(trainer, outputs if isinstance(outputs, list) else [])
        if trainer.is_global_zero:
            # A record with no row number comes from a split that is read in its order.
            numbered = ({"row": next(self.arrivals)} | record for own in by_rank for record in own)
            rows = ((record["row"], json.dumps(record)) for record in numbered)
            self.waiting.executemany("INSERT INTO records VALUES (?, ?)", rows)
            self.last_batch = batch  # the shortest texts, which suit a picture

    def end(self, trainer: Trainer, task: Any) -> None:
        with closing(self.waiting):
            if trainer.is_global_zero:
                self._write(trainer, task)
        del self.waiting, self.last_batch, self.arrivals

    def _write(self, trainer: Trainer, task: Any) -> None:
        path = self.predictions_file(trainer, task)
        if next(self._records(), None):
            write_jsonl(path, _with_row_and_group(self._records(), trainer))
        if trainer.validating:
            is_drawn = self.draws_validation
        else:
            is_drawn = path.name == predictions.MAIN and not task.only_predicts
        if is_drawn:
            self._draw(task)

    def _draw(self, task: Any) -> None:
        try:
            pictures = task.pictures(self._records(), self.last_batch)
        except Exception:
            log.exception("The pictures could not be drawn. The scores do not depend on them.")
            return
        for name, figure in pictures.items():
            path = predictions.picture_path(self.folder, name)
            save_picture(figure, path, predictions.PICTURE_METADATA)

    def _records(self) -> Iterator[Record]:
        found = self.waiting.execute("SELECT record FROM records ORDER BY row")
        return (json.loads(record) for (record,) in found)


class DetailsWriter(_SplitWriter):
    """Writes the cut texts' counts, each figure's direction and signature, and its samples."""

    def start(self, trainer: Trainer, task: Any) -> None:
        if implements(task.given_predictor, CountsCuts):
            task.given_predictor.cuts = Cuts()

    def end(self, trainer: Trainer, task: Any) -> None:
        if implements(task.given_predictor, CountsCuts):
            self._write_cuts(trainer, gather(trainer, task.given_predictor.cuts))
        if trainer.is_global_zero:
            prefix = f"{_prefix(trainer, task)}/"
            scores = {
                name.removeprefix(prefix): float(value)
                for name, value in trainer.callback_metrics.items()
                if name.startswith(prefix)
            }
            self._write_details(task, prefix, scores)
            self._write_samples(task, prefix, scores, self.predictions_file(trainer, task))

    def _write_cuts(self, trainer: Trainer, by_rank: list[Cuts]) -> None:
        """Such as the texts that the search has ended at their length limit."""
        cuts = Cuts()
        for own in by_rank:
            cuts.add_all(own)
        if trainer.is_global_zero:
            cuts.record(self.folder, _split(trainer))

    def _write_details(self, task: Any, prefix: str, scores: dict[str, float]) -> None:
        metrics, details = dict(task.metric_collection), read_details(self.folder)
        for figure in scores:
            signature = getattr(metrics.get(figure), "signature", None)
            known = {"direction": task.direction_of(prefix + figure), "signature": signature}
            details[prefix + figure] = {key: x for key, x in known.items() if isinstance(x, str)}
        write_json(self.folder / DETAILS, details)

    def _write_samples(self, task: Any, prefix: str, scores: dict[str, float], rows: Path) -> None:
        """Those of this split replace any that the run had before it was resumed."""
        path = self.folder / RESAMPLED
        earlier = read_json(path)
        samples = {name: earlier[name] for name in earlier if not name.startswith(prefix)}
        if scores and rows.exists():
            for figure, values in _samples_of_users_metrics(task, rows, scores):
                samples[prefix + figure] = values
        if samples or path.exists():
            write_json(path, samples)


def _prefix(trainer: Trainer, task: Any) -> str:
    """Of the figures of the split that is being scored, as in test_news/acc."""
    return "val" if trainer.validating else str(task.test_prefix)


def _split(trainer: Trainer) -> str:
    return "validation" if trainer.validating else str(internals.datamodule_of(trainer).test_split)


def _with_row_and_group(records: Iterator[Record], trainer: Trainer) -> Iterator[Record]:
    """With each row's number in the user's file, and its group."""
    data, split = internals.datamodule_of(trainer), _split(trainer)
    numbers, groups = data.rows_in_file(split), data.groups_of(split)
    for record in records:
        if groups is not None:
            record[predictions.ROW_GROUP] = int(groups[record["row"]])
        yield record | {"row": numbers[record["row"]]} if numbers else record


def _samples_of_users_metrics(
    task: Any, rows: Path, scores: Mapping[str, float]
) -> Iterator[tuple[str, list[float]]]:
    """For a run to store, since a report imports none of the user's code. `scores` are by figure.

    Figures for single labels, such as f1/sport, are left out: there may be thousands.
    """
    unnamed = [(None, metric) for metric in task.own_metrics]
    for name, metric in [*task.metric_collection.items(), *unnamed]:
        if not isinstance(metric, SummedMetric) or type(metric).__module__.startswith("seqlab."):
            continue
        try:
            scorer = Scorer(metric, read_jsonl(rows))
        except (KeyError, TypeError):  # the task gave it other values than it has written down
            continue
        (samples,) = resampled([scorer], groups_of(read_jsonl(rows)))
        reported = named_figures(name, scorer.whole) if name else scorer.whole
        for figure, own in zip(reported, scorer.whole, strict=False):
            if "/" not in figure and figure in scores and scorer.gives(own, scores[figure]):
                yield figure, [float(sample.get(own, math.nan)) for sample in samples]

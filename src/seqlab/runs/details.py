"""Write down what a reader of a split's scores has to know, besides their values."""

from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from seqlab.contracts import CountsCuts, implements
from seqlab.outputs.cuts import Cuts
from seqlab.outputs.files import read_json, write_json
from seqlab.runs.status import DETAILS, RESAMPLED, read_details
from seqlab.tasks.bootstrap import samples_of_users_metrics
from seqlab.training import lightning_internals as internals
from seqlab.training.predictions import predictions_name
from seqlab.training.ranks import gather


class DetailsWriter(Callback):
    """A callback since, under ddp_spawn, only the ranks' own copies of the task have scored."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    def on_test_start(self, trainer: Trainer, task: Any) -> None:
        if implements(task.given_predictor, CountsCuts):
            task.given_predictor.cuts = Cuts()

    def on_test_end(self, trainer: Trainer, task: Any) -> None:
        if trainer.state.fn == "fit":
            return
        if implements(task.given_predictor, CountsCuts):
            self._write_cuts(trainer, gather(trainer, task.given_predictor.cuts))
        if trainer.is_global_zero:
            prefix = "val/" if trainer.validating else f"{task.test_prefix}/"
            logged = trainer.callback_metrics.items()
            scores = {x.removeprefix(prefix): float(y) for x, y in logged if x.startswith(prefix)}
            self._write_details(task, prefix, scores)
            self._write_samples(task, prefix, scores, self.folder / predictions_name(trainer, task))

    on_validation_start: Any = on_test_start
    on_validation_end: Any = on_test_end

    def _write_cuts(self, trainer: Trainer, by_rank: list[Cuts]) -> None:
        """Such as the texts that the search has ended at their length limit."""
        cuts, data = Cuts(), internals.datamodule_of(trainer)
        for own in by_rank:
            cuts.add_all(own)
        if trainer.is_global_zero:
            cuts.record(self.folder, "validation" if trainer.validating else data.test_split)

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
        samples = {x: y for x, y in read_json(path).items() if not x.startswith(prefix)}
        if scores and rows.exists():
            samples |= {prefix + x: y for x, y in samples_of_users_metrics(task, rows, scores)}
        if samples or path.exists():
            write_json(path, samples)

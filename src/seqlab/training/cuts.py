"""Record what a predictor cuts while a split is scored, such as texts that reach their limit."""

from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from seqlab.contracts import CountsCuts, implements
from seqlab.outputs.cuts import Cuts
from seqlab.training import lightning_internals as internals
from seqlab.training.ranks import gather


class CutsWriter(Callback):
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    def on_test_start(self, trainer: Trainer, task: Any) -> None:
        if implements(task.given_predictor, CountsCuts):
            task.given_predictor.cuts = Cuts()

    def on_test_end(self, trainer: Trainer, task: Any) -> None:
        if trainer.state.fn == "fit" or not implements(task.given_predictor, CountsCuts):
            return
        cuts, data = Cuts(), internals.datamodule_of(trainer)
        for of_rank in gather(trainer, task.given_predictor.cuts):
            cuts.add_all(of_rank)
        if trainer.is_global_zero:
            cuts.record(self.folder, "validation" if trainer.validating else data.test_split)

    on_validation_start: Any = on_test_start
    on_validation_end: Any = on_test_end

"""Write down what a reader of the scores has to know: which way is better, and how they came."""

import json
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from seqlab.outputs.files import write_json


class DetailsWriter(Callback):
    """A metric with a `signature` attribute has that written beside its figure.

    This is a callback since, under ddp_spawn, only the ranks' own metrics have been computed.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_test_end(self, trainer: Trainer, task: Any) -> None:
        if trainer.state.fn == "fit" or not trainer.is_global_zero:
            return
        prefix = "val" if trainer.validating else task.test_prefix
        details = json.loads(self.path.read_bytes()) if self.path.exists() else {}
        metrics = dict(getattr(task, "metric_collection", {}).items())
        for name in trainer.callback_metrics:
            if name.startswith(f"{prefix}/"):
                signature = getattr(metrics.get(name.partition("/")[2]), "signature", None)
                known = {"direction": task.direction_of(name), "signature": signature}
                details[name] = {key: x for key, x in known.items() if isinstance(x, str)}
        write_json(self.path, details)

    on_validation_end: Any = on_test_end

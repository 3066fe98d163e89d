"""scoring.json, which a run of seqlab-try writes: its scoring code, and a sum of its weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer

from seqlab.errors import InputError
from seqlab.outputs.files import read_json, write_json

Digests = Callable[[Any], dict[str, str]]  # of a module


def changed_parts(expected: Mapping[str, str | None], found: Mapping[str, str]) -> list[str]:
    """A part that is expected as None varies with the seed, and may have any value."""
    names = dict.fromkeys([*expected, *found]) if expected else {}
    return [x for x in names if expected.get(x, "") not in (None, found.get(x, ""))]


@dataclass(eq=False)
class ScoringRecord(Callback):
    path: Path
    digests: Digests
    expected: Mapping[str, str | None]

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        """After `setup`, which may create metrics, and before any of them has a state."""
        if trainer.ckpt_path and self.path.exists():
            return
        found = self.digests(module)
        if trainer.is_global_zero:
            write_json(self.path, {"scoring": found})
        if names := changed_parts(self.expected, found):  # so that no time goes into training
            raise InputError(f"The scoring has changed, in {names[0]}.")

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        """Runs with equal weights and scores show that the code fixes its own seed."""
        total = sum(float(x.detach().float().norm()) for x in module.parameters())
        if trainer.is_global_zero:
            write_json(self.path, read_json(self.path) | {"weights": total})

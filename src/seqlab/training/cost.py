"""What training has cost: the running totals in its history, and cost.json at its end."""

from pathlib import Path
from time import perf_counter
from typing import Any

import psutil
import torch
from lightning import Callback, LightningModule, Trainer
from torch.nn.parameter import is_lazy

from seqlab.errors import InputError
from seqlab.outputs.files import write_json
from seqlab.training import lightning_internals as internals
from seqlab.training.accumulation import AccumulationStep
from seqlab.training.ranks import gather
from seqlab.training.resume import progress_of

KEY = "cost"
MEGABYTE = 10**6
STEPS_BETWEEN_SAMPLES = 20  # of the memory, after as many steps that are all sampled


class Cost(Callback):
    """For any module. It counts the examples, by the size that Lightning finds for each batch."""

    def __init__(self) -> None:
        self.path: Path | None = None  # of cost.json, in a run that has a folder
        # Over all ranks and launches. None after a resume from a release that did not count.
        self.seen: dict[str, int] | None = {}
        self._waiting = 0  # the examples of a step that is not complete, which a resume repeats
        self._earlier_seconds, self._start, self._peak = 0.0, perf_counter(), 0

    def totals(self) -> dict[str, float]:
        if self.seen is None:
            return {}
        return self.seen | {"seconds": self._earlier_seconds + perf_counter() - self._start}

    def count(self, **units: float) -> None:
        if self.seen is not None:
            self.seen |= {name: self.seen.get(name, 0) + round(units[name]) for name in units}

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._start = perf_counter()
        if (device := trainer.strategy.root_device).type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)  # which an earlier job may have set
        internals.add_to_logs_of_fit(trainer, self._for_the_history)

    def _for_the_history(self) -> dict[str, float]:
        return {f"{KEY}/{name}": total for name, total in self.totals().items()}

    def on_before_backward(self, trainer: Trainer, module: LightningModule, loss: Any) -> None:
        """The activations are all there now. A process's own peak may be an earlier job's."""
        step = trainer.global_step
        if step < STEPS_BETWEEN_SAMPLES or step % STEPS_BETWEEN_SAMPLES == 0:
            self._note_memory(trainer.strategy.root_device)

    def _note_memory(self, device: torch.device) -> None:
        if device.type == "cuda":
            self._peak = max(self._peak, torch.cuda.max_memory_allocated(device))
        else:
            self._peak = max(self._peak, psutil.Process().memory_info().rss)

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        self._waiting += internals.batch_size(batch) * trainer.world_size
        if progress_of(trainer).between_steps:
            self.count(examples=self._waiting)
            self._waiting = 0

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if self.seen is not None:
            checkpoint[KEY] = self.totals() | {"peak": self._peak}

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if trainer.state.fn != "fit":
            return
        self.seen = dict(checkpoint[KEY]) if KEY in checkpoint else None
        if self.seen is not None:
            self._earlier_seconds, self._peak = self.seen.pop("seconds"), self.seen.pop("peak")

    def teardown(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        """By now the checkpoints are written."""
        if stage != "fit" or self.path is None:
            return
        device = trainer.strategy.root_device
        self._note_memory(device)
        peak = max(gather(trainer, self._peak))
        if not trainer.is_global_zero:
            return
        weights = [parameter for parameter in module.parameters() if not is_lazy(parameter)]
        saved = sum(path.stat().st_size for path in self.path.parent.rglob("*.ckpt"))
        record = {
            "parameters": sum(weight.numel() for weight in weights),
            "trained_parameters": sum(weight.numel() for weight in weights if weight.requires_grad),
            **self.totals(),
            "peak_memory_mb": peak / MEGABYTE,
            "checkpoints_mb": saved / MEGABYTE,
            "devices": trainer.world_size,
            "device": _name_of(device),
        }
        write_json(self.path, record)


class TokenCost(Cost):
    """For a task, whose `units` count examples and tokens. It ends the run at `max_tokens_seen`."""

    def __init__(self, step: AccumulationStep) -> None:
        super().__init__()
        self.step = step
        self.limit: float | None = None

    @property
    def tokens(self) -> int:
        return (self.seen or {}).get("tokens", 0)

    @property
    def is_at_limit(self) -> bool:
        return self.limit is not None and self.tokens >= self.limit

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        super().on_fit_start(trainer, module)
        if self.limit is not None and self.seen is None:
            raise InputError(
                "This checkpoint is from a release that did not count tokens, so max_tokens_seen "
                "cannot hold for it: remove that, or start a new run with init_from=."
            )
        trainer.should_stop |= self.is_at_limit

    def on_before_optimizer_step(self, trainer: Trainer, *args: Any) -> None:
        """Before the schedule moves on, since it may follow the tokens."""
        units = self.step.totals
        if self.limit is not None and "token" not in units:
            raise InputError('max_tokens_seen needs a count of "token" from the task\'s units().')
        self.count(**{f"{name}s": units[name] for name in ("example", "token") if name in units})

    def on_train_batch_end(self, trainer: Trainer, *args: Any) -> None:
        trainer.should_stop |= self.is_at_limit


def _name_of(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type != "cpu":
        return device.type
    threads = torch.get_num_threads()
    name = torch.cpu.get_capabilities().get("cpu_name", "CPU")
    return f"{name}, {threads} {'thread' if threads == 1 else 'threads'}"

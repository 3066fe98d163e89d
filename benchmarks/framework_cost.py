"""Time steady-state training: `seqlab-train`'s loop against a bare one and a plain LightningModule.

All train the same model on the same batches. The bare loop gets them ready-made. The plain module
reads them from the same loader, and logs its loss to CSV. The loops take turns, and medians are
compared.
"""

import argparse
import json
import tempfile
import time
from itertools import islice
from statistics import median
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import CSVLogger

from benchmarks.measure import KEEP_MEMORY, in_own_process, print_table, train_config
from seqlab.runs.trainer import build_trainer
from seqlab.settings.instantiate import instantiate
from seqlab.task_runs import assemble
from seqlab.training.terms import batch_loss

WARM_UP = 10  # steps that are not timed


def prepare(config: assemble.Config) -> tuple[Any, Any]:
    torch.manual_seed(0)
    data = assemble.build_data(config)
    recipes = {name: instantiate(config[name], name) for name in ("optimizer", "schedule")}
    return assemble.build_task(assemble.make_blueprint(config, data), data, **recipes), data


def ours(config: assemble.Config) -> list[float]:
    task, data = prepare(config)
    starts: list[float] = []
    clock = LambdaCallback(on_train_batch_start=lambda *_: starts.append(time.perf_counter()))
    build_trainer(config, [clock]).fit(task, data)
    return starts


def adamw(model: torch.nn.Module, config: assemble.Config) -> torch.optim.Optimizer:
    settings = {key: config["optimizer"][key] for key in ("lr", "betas", "weight_decay", "fused")}
    return torch.optim.AdamW(model.parameters(), **settings)


def bare(config: assemble.Config) -> list[float]:
    task, data = prepare(config)
    steps, starts = config["trainer"]["max_steps"], []
    batches = list(islice(data.train_dataloader(), steps))
    optimizer = adamw(task.model, config)
    schedule = task.make_schedule(optimizer, steps)
    for batch in batches:
        starts.append(time.perf_counter())
        optimizer.zero_grad()
        batch_loss(task, batch).backward()
        torch.nn.utils.clip_grad_norm_(task.model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    return starts


class Plain(LightningModule):
    def __init__(self, task: Any, config: assemble.Config) -> None:
        super().__init__()
        self.model, self.config = task.model, config
        self.losses, self.make_schedule = task.losses, task.make_schedule

    def training_step(self, batch: Any) -> torch.Tensor:
        self.log("train/loss", loss := batch_loss(self, batch), prog_bar=True, batch_size=1)
        return loss

    def transfer_batch_to_device(self, batch: Any, *args: Any) -> Any:
        return batch  # this benchmark is for a CPU

    def configure_optimizers(self) -> Any:
        optimizer = adamw(self.model, self.config)
        schedule = self.make_schedule(optimizer, self.trainer.max_steps)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def lightning(config: assemble.Config) -> list[float]:
    task, data = prepare(config)
    starts: list[float] = []
    clock = LambdaCallback(on_train_batch_start=lambda *_: starts.append(time.perf_counter()))
    flags = {key: config["trainer"][key] for key in ("max_steps", "gradient_clip_val")}
    logger = CSVLogger(config["output_dir"])
    trainer = Trainer(accelerator="cpu", logger=logger, callbacks=[clock], **flags)
    trainer.fit(Plain(task, config), data.train_dataloader())
    return starts


def take_turns(overrides: list[str], steps: int, rounds: int) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {"bare": [], "lightning": [], "ours": []}
    for loop in [bare, lightning, ours] * rounds:
        with tempfile.TemporaryDirectory() as folder:
            limits = f"trainer.max_steps={WARM_UP + steps + 1}", "trainer.limit_val_batches=0"
            starts = loop(train_config(*overrides, *limits, "seed=0", f"output_dir={folder}"))
        seconds[loop.__name__].append((starts[WARM_UP + steps] - starts[WARM_UP]) / steps)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="+", help="as for seqlab-train")
    parser.add_argument("--steps", type=int, default=60, help="timed; at most an epoch")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        print("\n" + json.dumps(take_turns(args.overrides, args.steps, args.rounds)))
        return

    options = "--worker", "--steps", args.steps, "--rounds", args.rounds
    seconds = in_own_process("benchmarks.framework_cost", *options, *args.overrides, **KEEP_MEMORY)
    print_table(
        ["Loop", "ms a step, each round", "Median against bare"],
        (
            [
                name,
                ", ".join(f"{1000 * x:.1f}" for x in rounds),
                f"{median(rounds) / median(seconds['bare']):.3f}",
            ]
            for name, rounds in seconds.items()
        ),
    )


if __name__ == "__main__":
    main()

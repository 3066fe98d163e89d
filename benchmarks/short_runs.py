"""The time around training: a whole run of one step, and each further job of a sweep of such runs.

The run is set beside a bare script that imports Lightning and takes one step. Caches are warm.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.measure import in_own_process, print_table, whole_process

RUN = "experiment=toy_bow", "trainer.max_steps=1"
BARE = """
import torch
from lightning import LightningModule, Trainer

class Module(LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 2)

    def training_step(self, batch):
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())

Trainer(max_steps=1).fit(Module(), torch.utils.data.DataLoader(torch.ones(8, 4)))
"""


def further_jobs(count: int) -> dict[str, float]:
    """Seconds for each job but the first, in all and outside the Trainer's loops."""
    from seqlab.cli import main as commands

    with commands.importing_without_gc():
        from lightning import Trainer

    in_loops: list[float] = []

    def timed(loop: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **options: Any) -> Any:
            start, result = time.perf_counter(), loop(*args, **options)
            in_loops.append(time.perf_counter() - start)
            return result

        return call

    for name in "fit", "validate", "test":
        setattr(Trainer, name, timed(getattr(Trainer, name)))

    def sweep(jobs: int) -> tuple[float, float]:
        in_loops.clear()
        with tempfile.TemporaryDirectory() as folder:
            sys.argv[1:] = "-m", *RUN, f"seed=range({jobs})", f"hydra.sweep.dir={folder}"
            start = time.perf_counter()
            commands.train()
            return (seconds := time.perf_counter() - start), seconds - sum(in_loops)

    _, one, many = sweep(1), sweep(1), sweep(1 + count)
    return {"all": (many[0] - one[0]) / count, "outside": (many[1] - one[1]) / count}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="of each whole process")
    parser.add_argument("--jobs", type=int, default=10)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        print("\n" + json.dumps(further_jobs(args.jobs)))
        return

    job = in_own_process("benchmarks.short_runs", "--worker", "--jobs", args.jobs)
    commands = [sys.executable, "-c", BARE], [Path(sys.executable).with_name("seqlab-train"), *RUN]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        rounds = [[whole_process(x)[0] for x in commands] for _ in range(args.rounds)]
    bare, ours = map(median, zip(*rounds, strict=True))
    seconds = {
        "The bare script": bare,
        "A whole run": ours,
        "A further job": job["all"],
        "A further job, outside training and scoring": job["outside"],
    }
    print_table(["Work", "Seconds"], ([name, f"{x:.2f}"] for name, x in seconds.items()))


if __name__ == "__main__":
    main()

"""The time and the memory of a training step under bf16-mixed, beside 32-true.

Each precision has a process of its own, with the same weights and batches. Autocast is set as
Lightning sets it. Speed means something only on a processor with bf16 instructions.
"""

import argparse
import json
import time
from itertools import cycle, islice
from statistics import median

from benchmarks.measure import (
    KEEP_MEMORY,
    in_own_process,
    megabytes,
    print_table,
    reset_peak,
    train_config,
)

PRECISIONS = "32-true", "bf16-mixed"


def measure(precision: str, steps: int, overrides: list[str]) -> dict[str, float]:
    import torch

    from seqlab.task_runs import assemble
    from seqlab.training.terms import batch_loss

    torch.manual_seed(0)
    config = train_config("seed=0", "output_dir=unused", *overrides)
    data = assemble.build_data(config)
    task = assemble.build_task(assemble.make_blueprint(config, data), data).train()
    optimizer = torch.optim.AdamW(task.parameters(), 1e-4, fused=True)
    batches, seconds = list(islice(cycle(data.train_dataloader()), steps + 1)), []
    loaded = reset_peak()
    for batch in batches:
        start = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, precision != "32-true", cache_enabled=False):
            loss = batch_loss(task, batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.perf_counter() - start)
    return {"seconds": median(seconds[1:]), "above": megabytes("VmHWM") - loaded}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="+", help="each is seqlab-train's overrides, in quotes")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--worker", choices=PRECISIONS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        print("\n" + json.dumps(measure(args.worker, args.steps, args.recipes[0].split())))
        return

    def row(recipe: str) -> list[str]:
        job = "benchmarks.mixed_precision", recipe, "--steps", args.steps, "--worker"
        plain, mixed = (in_own_process(*job, x, **KEEP_MEMORY) for x in PRECISIONS)
        return [
            recipe.split()[0],
            f"{plain['seconds']:.3f}",
            f"{mixed['seconds'] / plain['seconds']:.2f}",
            f"{plain['above']:.0f}",
            f"{mixed['above'] / plain['above']:.2f}",
        ]

    columns = ["Recipe", "Seconds, 32-true", "bf16's ratio", "Peak MB, 32-true", "bf16's ratio"]
    print_table(columns, map(row, args.recipes))


if __name__ == "__main__":
    main()

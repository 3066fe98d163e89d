"""What the checks before a run cost, as a share of all the time up to its first step.

One `seqlab-train` process is timed from its start, imports included, with a clock around each
check.
"""

import argparse
import json
import logging
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from benchmarks.measure import in_own_process, print_table


def worker(started: float, overrides: list[str]) -> None:
    from lightning import Trainer

    from seqlab.cli import main
    from seqlab.data import splits
    from seqlab.task_runs import builder

    spent, warnings = Counter[str](), []

    def clocked(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            start, result = time.perf_counter(), function(*args)
            spent[name] += time.perf_counter() - start
            return result

        return call

    for module, name in [
        (builder, "check_data"),
        (builder.TaskBuilder, "code"),
        (builder.TaskBuilder, "input_digests"),
        (splits, "check_classes"),
        (splits, "hash_rows"),
        (main, "warn_of_unread_keys"),
        (main, "HeldFiles"),
    ]:
        setattr(module, name, clocked(name, getattr(module, name)))
    logging.Logger.warning = lambda _, text, *args, **kwargs: warnings.append(text % args)

    def finish(*args: Any) -> None:
        print("\n" + json.dumps([time.time() - started, spent.total(), warnings]), flush=True)
        os._exit(0)

    fit = Trainer.fit

    def fit_until_the_first_step(trainer: Trainer, task: Any, *args: Any, **kwargs: Any) -> None:
        task.on_train_batch_start = finish
        fit(trainer, task, *args, **kwargs)

    Trainer.fit = fit_until_the_first_step
    sys.argv = ["seqlab-train", *overrides]
    main.train()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="+", help="as for seqlab-train")
    parser.add_argument("--started", type=float, help=argparse.SUPPRESS)
    args, table = parser.parse_args(), []
    if args.started:
        return worker(args.started, args.overrides)
    with tempfile.TemporaryDirectory() as folder:
        for number, cache in enumerate(["cold", "warm", "warm", "warm"]):
            places = f"data.cache_dir={folder}/cache", f"hydra.run.dir={folder}/{number}"
            command = f"--started={time.time()}", *args.overrides, *places
            total, checks, warnings = in_own_process("benchmarks.start_checks", *command)
            added = f"{checks / (total - checks):.1%}"
            table.append([cache, f"{total:.1f}", f"{checks:.2f}", added, warnings or "none"])
    print_table(
        ["Cache", "Seconds to the first step", "Of them checks", "Added", "Warnings"], table
    )


if __name__ == "__main__":
    main()

"""Time seqlab and a peer on the same work, each in a process of its own, in turns.

The time runs from after the imports to the result, so it includes loading and tokenising.
"""

import argparse
import importlib
import json
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import chdir, redirect_stdout
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.measure import KEEP_MEMORY, in_own_process, megabytes, print_table

OUR_IMPORTS = (
    "seqlab.runs.train",
    "seqlab.runs.evaluate",
    "seqlab.task_runs.builder",
    "transformers.modeling_utils",
)


class Contestant(NamedTuple):
    work: Callable[[argparse.Namespace], Mapping[str, float]]  # returns scores, as a check
    imports: tuple[str, ...] = OUR_IMPORTS


def contest(module: str, parser: argparse.ArgumentParser, sides: Mapping[str, Contestant]) -> None:
    """The first of `sides` is the peer. Each works in an empty folder, with an empty cache."""
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", choices=sides, help="run this side here, as for a profiler")
    args = parser.parse_args()
    if args.only:
        print("\n" + json.dumps(_timed(sides[args.only], args)))
        return

    found: dict[str, list[Any]] = {name: [] for name in sides}
    for name in [*sides] * args.rounds:
        with tempfile.TemporaryDirectory() as cache:
            environment = KEEP_MEMORY | {"HF_DATASETS_CACHE": cache}
            found[name].append(in_own_process(module, *sys.argv[1:], "--only", name, **environment))
    medians = {name: median(x["seconds"] for x in rounds) for name, rounds in found.items()}
    print_table(
        ["Program", "Seconds", "Speed", "Peak MB", "Scores"],
        (
            [
                name,
                ", ".join(f"{x['seconds']:.1f}" for x in rounds),
                f"{next(iter(medians.values())) / medians[name]:.2f}",
                f"{max(x['megabytes'] for x in rounds):,.0f}",
                ", ".join(f"{key} {x:.4f}" for key, x in rounds[0]["scores"].items()),
            ]
            for name, rounds in found.items()
        ),
    )


def _timed(side: Contestant, args: argparse.Namespace) -> dict[str, Any]:
    for name in side.imports:
        importlib.import_module(name)
    with tempfile.TemporaryDirectory() as folder, chdir(folder), redirect_stdout(sys.stderr):
        start = time.perf_counter()
        scores = side.work(args)
        seconds = time.perf_counter() - start
    return {"seconds": seconds, "megabytes": megabytes("VmHWM"), "scores": scores}


def command(name: str, *overrides: str) -> dict[str, float]:
    """Run seqlab-NAME in this process, in the folder `run`, and return its metrics."""
    from seqlab.cli.main import run

    sys.argv = [f"seqlab-{name}", *overrides, "hydra.run.dir=run"]
    run(name)
    return json.loads(Path("run/metrics.json").read_text())


def absolute(path: str) -> Path:
    return Path(path).resolve()


def write_rows(name: str, rows: list[Any]) -> str:
    from seqlab.outputs.files import write_jsonl  # here, so that a peer's process does not load it

    write_jsonl(Path(name), rows)
    return name

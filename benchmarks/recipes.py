"""The time that whole recipes take, beside the figure that they reach on the test split.

They train at the same time, with one thread each, so give no more recipes than there are cores.
The first is the peer. The time is that of a process with a warm cache, without the test.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from os import environ
from pathlib import Path

from benchmarks.measure import KEEP_MEMORY, print_table

ENVIRONMENT = environ | KEEP_MEMORY | {"OMP_NUM_THREADS": "1"}


def run(command: str, folder: Path, *overrides: str) -> float:
    """The seconds that one of seqlab's commands takes. What it prints is kept out of the table."""
    start, program = time.perf_counter(), Path(sys.executable).with_name(command)
    words = [str(program), *overrides, f"hydra.run.dir={folder}"]
    subprocess.run(words, env=ENVIRONMENT, stdout=sys.stderr, check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="+", help="each is seqlab-train's overrides, in quotes")
    parser.add_argument("--shared", default="", help="overrides for all recipes, in quotes")
    parser.add_argument("--figure", default="loss", help="a figure of the test split")
    parser.add_argument("--folder", type=Path, help="keep the runs here")
    args = parser.parse_args()
    recipes = [[*args.shared.split(), *x.split(), "test=false"] for x in args.recipes]

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(recipes)) as pool:
        root = args.folder or Path(scratch)

        def fill_cache(i: int) -> None:
            short = "++trainer.max_steps=1", "++trainer.limit_val_batches=1"
            run("seqlab-train", Path(scratch, f"cache{i}"), *recipes[i], *short)

        def train_and_score(i: int) -> tuple[float, float]:
            folder = root / str(i)
            seconds = run("seqlab-train", folder, *recipes[i])
            run("seqlab-eval", folder / "test", f"ckpt_path={folder}/checkpoints/best.ckpt")
            figures = json.loads((folder / "test/metrics.json").read_text())
            return seconds, figures[f"test/{args.figure}"]

        list(pool.map(fill_cache, range(len(recipes))))
        results = list(pool.map(train_and_score, range(len(recipes))))

    rows = [
        [recipe, f"{seconds:.0f}", f"{seconds / results[0][0]:.2f}", f"{figure:.3f}"]
        for recipe, (seconds, figure) in zip(args.recipes, results, strict=True)
    ]
    print_table(["Recipe", "Seconds", "Against the first", f"test/{args.figure}"], rows)


if __name__ == "__main__":
    main()

"""A whole study in two slots of one thread, beside one such slot and one job on two threads."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import print_table, whole_process

PARALLEL = "hydra/launcher=parallel", "hydra.launcher.threads=1"
WAYS = {
    "Two slots of one thread": ([*PARALLEL, "hydra.launcher.jobs=2"], "1"),
    "One slot of one thread": ([*PARALLEL, "hydra.launcher.jobs=1"], "1"),
    "One job on two threads": ([], "2"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="+", help="its file, and further settings")
    command = Path(sys.executable).with_name("seqlab-study"), *parser.parse_args().study
    seconds, tables = {}, {}
    for name, (settings, threads) in WAYS.items():
        with tempfile.TemporaryDirectory() as folder:
            own = *command, f"output={folder}", *settings
            seconds[name], _ = whole_process(own, OMP_NUM_THREADS=threads)
            tables[name] = Path(folder, "table.csv").read_bytes()
    first = next(iter(WAYS))
    rows = (
        [name, f"{own:.0f}", f"{own / seconds[first]:.2f}", tables[name] == tables[first]]
        for name, own in seconds.items()
    )
    print_table(["Way", "Seconds", "Times as long", "The same table.csv"], rows)


if __name__ == "__main__":
    main()

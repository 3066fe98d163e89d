"""Resident memory after each job of a grid in one process, against that after its first jobs."""

import argparse
import sys
import tempfile

from benchmarks.measure import megabytes, print_table
from seqlab.cli import main as commands
from seqlab.cli import sweeps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="+", help="as for seqlab-train")
    parser.add_argument("--jobs", type=int, default=20)
    options, sizes, run_job = parser.parse_args(), [], sweeps.run_job

    def measured(*arguments: object) -> object:
        result = run_job(*arguments)
        sizes.append(megabytes("VmRSS"))
        return result

    sweeps.run_job = measured
    with tempfile.TemporaryDirectory() as folder:
        grid = f"seed=range({options.jobs})", f"hydra.sweep.dir={folder}"
        sys.argv[1:] = "-m", *options.overrides, *grid
        commands.train()
    shown = sorted({1, 2, *range(5, options.jobs, 5), options.jobs})
    rows = [[job, f"{sizes[job - 1]:.0f}", f"{sizes[job - 1] / sizes[1]:.2f}"] for job in shown]
    print_table(["after job", "MB", "against the second"], rows)


if __name__ == "__main__":
    main()

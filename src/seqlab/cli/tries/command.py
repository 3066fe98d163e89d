"""seqlab-try: say whether the working tree is better than the best version so far."""

import argparse
from pathlib import Path

from seqlab.cli.main import JobRunner, importing_without_gc, new_job, setting_up


def main(project: str | None = None) -> None:
    parser = argparse.ArgumentParser(prog=f"{project or 'seqlab'}-try", description=__doc__)
    add, add_mode = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("file", metavar="FILE", type=Path, help="in YAML: output, common and metric")
    add("overrides", metavar="KEY=VALUE", nargs="*", help="this try's settings, output= or margin=")
    add("--config-dir", metavar="DIR", help="a folder with configs of your own")
    add("--json", action="store_true", help="end with a line of JSON that has the verdict")
    add_mode("--note", metavar="TEXT", default="", help="what you changed, for the ledger")
    add_mode("--log", action="store_true", help="print the ledger")
    add_mode("--finish", action="store_true", help="test the first and the last incumbent, once")
    options = parser.parse_intermixed_args()
    with setting_up() as brief:
        with importing_without_gc():
            from seqlab.cli.tries.run import run  # here, so that --help needs no torch
        run(options, JobRunner("train", new_job(options.config_dir, project), brief))

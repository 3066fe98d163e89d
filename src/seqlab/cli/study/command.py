"""seqlab-study: tune each method alike, test the winners once, and report what that supports."""

import argparse
from pathlib import Path

from seqlab.cli.main import JobRunner, importing_without_gc, new_job, setting_up


def main(project: str | None = None) -> None:
    parser = argparse.ArgumentParser(prog=f"{project or 'seqlab'}-study", description=__doc__)
    add = parser.add_argument
    add("file", metavar="FILE", type=Path, help="the plan, in YAML")
    add("overrides", metavar="KEY=VALUE", nargs="*", help="output=DIR, or further `common` ones")
    add("--config-dir", metavar="DIR", help="a folder with configs of your own")
    add("--dry-run", action="store_true", help="check the plan, and say which jobs are left")
    options = parser.parse_intermixed_args()
    with setting_up() as brief:
        with importing_without_gc():
            from seqlab.cli.study import run as study  # here, so that --help needs no torch
        runner = JobRunner("train", new_job(options.config_dir, project), brief)
        study.run(options.file, options.overrides, runner, options.dry_run)

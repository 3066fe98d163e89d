"""seqlab-new: start a project of your own from this one."""

import argparse
import shlex
import sys
from pathlib import Path

from seqlab.errors import InputError, brief
from seqlab.scaffold.parts import FAMILIES
from seqlab.scaffold.project import write_project


def main() -> None:
    parser = argparse.ArgumentParser(prog="seqlab-new", description=__doc__)
    parser.add_argument("folder", metavar="DEST", type=Path, help="a new or empty folder")
    parser.add_argument("--name", help="of the package and its commands; by default, DEST's")
    parser.add_argument("--keep", default=",".join(FAMILIES), help="by default, %(default)s")
    options = parser.parse_args()
    folder = options.folder.expanduser().resolve()
    families = [name.strip().lower() for name in options.keep.split(",") if name.strip()]
    try:
        committed = write_project(folder, options.name or folder.name, families)
    except (InputError, OSError) as error:
        sys.exit(f"Error: {brief(error)}.")
    if not committed:
        print("The files are staged. git could not commit them: set user.name and user.email.")
    print(f"Next: cd {shlex.quote(str(folder))} && make train")

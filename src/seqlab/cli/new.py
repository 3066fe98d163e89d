"""seqlab-new: start a project of your own, copy a module into it, or update it."""

import argparse
import shlex
import shutil
import sys
from pathlib import Path

from seqlab.errors import InputError, brief
from seqlab.runs.provenance import Origin, find_origin
from seqlab.scaffold.copying import copy_modules
from seqlab.scaffold.families import MODELS
from seqlab.scaffold.full import merge_upstream, write_full_copy
from seqlab.scaffold.thin import change_pin, write_thin_project
from seqlab.settings.project import enclosing_project


def main() -> None:
    parser = argparse.ArgumentParser(prog="seqlab-new", description=__doc__)
    where = "a new or empty folder; for --copy and --update, the project, by default this one"
    parser.add_argument("folder", metavar="DEST", type=Path, nargs="?", help=where)
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--thin", action="store_true", help="keep the engine as a dependency")
    action.add_argument("--copy", nargs="+", metavar="MODULE", help="such as models/t5")
    action.add_argument("--update", action="store_true", help="take seqlab's changes")
    parser.add_argument("--name", help="of a thin project's package; by default, DEST's")
    parser.add_argument("--keep", help=f"the families; by default, {','.join(MODELS)}")
    parser.add_argument("--pin", metavar="URL", help="where a thin project installs seqlab from")
    options = parser.parse_args()
    is_new = not (options.copy or options.update)
    if is_new and not options.folder:
        parser.error("name a folder for the new project")
    if not is_new and options.keep:
        parser.error("--keep is for a new project")
    if options.name and not options.thin:
        parser.error("--name goes with --thin: a full copy keeps the name seqlab")
    if options.pin and not (options.thin or options.update):
        parser.error("--pin goes with --thin or --update")

    folder = (options.folder or Path()).expanduser().resolve()
    try:
        if options.copy:
            print(_copy(folder, options))
        elif options.update:
            print(_update(folder, options))
        else:
            print(_start(folder, options))
    except (InputError, OSError) as error:
        sys.exit(f"Error: {brief(error)}.")


def _start(folder: Path, options: argparse.Namespace) -> str:
    if not shutil.which("git"):
        raise InputError("The new project is a git repository: install git.")
    typed = MODELS if options.keep is None else options.keep.split(",")
    name, kept = options.name or folder.name, [x.strip().lower() for x in typed if x.strip()]
    if options.thin:
        committed = write_thin_project(folder, name, kept, _pin(options.pin))
    else:
        committed = write_full_copy(folder, kept, _origin())
    if not committed:
        print("The files are staged, but git could not commit them. Commit before you edit them.")
    return f"Next: cd {shlex.quote(str(folder))} && make train"


def _copy(folder: Path, options: argparse.Namespace) -> str:
    if not (project := enclosing_project(folder)):
        raise InputError(f"{folder} is not in a thin project: run this in one, or name its folder.")
    return "\n".join(f"Wrote {path}" for path in copy_modules(*project, options.copy))


def _update(folder: Path, options: argparse.Namespace) -> str:
    if project := enclosing_project(folder):
        return change_pin(project[0], _pin(options.pin))
    if options.pin:
        raise InputError(f"--pin is for a thin project, and {folder} is not one.")
    return merge_upstream(folder)


def _origin() -> Origin:
    if (origin := find_origin()).has_edits:
        print("Warning: the project lacks the changes to this seqlab that are not committed.")
    return origin


def _pin(given: str | None) -> str:
    pin = given or _origin().pin
    if not pin or "://" not in pin:
        raise InputError(
            "A thin project installs seqlab from a URL, and none is known: add "
            "--pin git+https://HOST/seqlab.git@COMMIT, or --pin file:///PATH/TO/THE.whl."
        )
    if "file://" in pin:
        print(f"seqlab is pinned to {pin}, which other machines cannot reach. --pin names another.")
    return pin

"""The thin project: copies of what a researcher edits, with the engine as a pinned dependency."""

import keyword
import re
import sys
from collections.abc import Sequence
from importlib.metadata import packages_distributions
from pathlib import Path

from seqlab.errors import InputError
from seqlab.outputs.files import filling, write_text
from seqlab.runs.provenance import CHECKOUT, PACKAGE, git
from seqlab.scaffold.commits import commit_all
from seqlab.scaffold.copying import OUR_CONFIGS, copy_modules, project_files, write_files
from seqlab.scaffold.families import FAMILIES, check_kept
from seqlab.settings.migration import with_moved_names

# Its files end in .in, so that our own tools do not take them for code or for their settings.
TEMPLATE = Path(__file__).with_name("thin_files")
# Ours, by their name in the project. pyproject.toml puts them into the wheel too.
COPIED = {".gitignore": ".gitignore", "constraints.txt": "constraints.txt"}
COPIED |= {"LICENSE.seqlab": "LICENSE"}
FOLDERS = "configs", "logs", "notebooks", "src", "tests"
REQUIREMENT = re.compile(r"""(["']seqlab(?:\[[^\]]*\])? *@ *)[^"'\s]+""")


def write_thin_project(folder: Path, name: str, kept: Sequence[str], pin: str) -> bool:
    """`pin` is the URL that seqlab is installed from. Returns whether git could commit."""
    check_kept(kept)
    _check_name(name)
    experiment = FAMILIES[kept[0]].experiment
    recipe = (OUR_CONFIGS / "experiment" / f"{experiment}.yaml").read_text("utf-8")
    (model,) = re.findall(r"override /model: (\w+)", recipe)
    values = {"PACKAGE": name, "PIN": pin, "EXPERIMENT": experiment, "MODEL": model}
    values["EXTRA"] = max(FAMILIES[name].extra for name in kept)

    def filled(text: str) -> str:
        return re.sub(rf"__({'|'.join(values)})__", lambda found: values[found[1]], text)

    top = CHECKOUT or PACKAGE / "template"
    files = {path: (top / ours).read_text("utf-8") for path, ours in COPIED.items()}
    files["configs/local/.gitkeep"] = ""
    for path in TEMPLATE.rglob("*.in"):
        inside = path.relative_to(TEMPLATE).with_suffix("").as_posix()
        files[filled(inside)] = filled(path.read_text("utf-8"))
    modules = dict.fromkeys(x for given in kept for x in FAMILIES[given].copies.split())
    with filling(folder) as draft:
        git(draft, "init", "--quiet")
        write_files(draft, files)
        copy_modules(draft, name, modules)
    return commit_all(folder, f"Start {name}")


def change_pin(folder: Path, pin: str) -> str:
    """The project's imports and targets follow any module that has moved."""
    file = folder / "pyproject.toml"
    text, count = REQUIREMENT.subn(lambda found: found[1] + pin, file.read_text("utf-8"))
    if not count:
        raise InputError(f'{file} has no dependency "seqlab @ URL": add "seqlab @ {pin}".')
    write_text(file, text)
    files = project_files(folder)
    changed = {path: new for path, old in files.items() if (new := with_moved_names(old)) != old}
    write_files(folder, changed)
    told = [f"{path} now names the modules that have moved by their new paths." for path in changed]
    return "\n".join([*told, f"pyproject.toml now pins {pin}. Next: make test"])


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z]([a-z0-9_]*[a-z0-9])?", name) or keyword.iskeyword(name):
        raise InputError(f"{name!r} cannot name a Python package: use one like --name my_lab.")
    if name in {*sys.stdlib_module_names, *packages_distributions(), *FOLDERS, "seqlab"}:
        raise InputError(f"{name} is the name of another package or folder: choose another --name.")

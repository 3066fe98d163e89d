"""The thin project: copies of what a researcher edits, with the engine as a pinned dependency."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from seqlab.outputs.files import filling
from seqlab.scaffold.copying import copy_modules
from seqlab.scaffold.files import Files, check_name, format_code, our_files, write_files
from seqlab.scaffold.git import start_repository
from seqlab.scaffold.parts import THIN, check_kept

# Its files end in .in, so that our own tools do not take them for code or for their settings.
TEMPLATE = PurePosixPath("src/seqlab/scaffold/thin_files")
AS_THEY_ARE = ".gitignore", "constraints.txt", "configs/local/.gitkeep"


def write_thin_project(folder: Path, name: str, kept: Sequence[str], pin: str) -> bool:
    """`pin` is the URL that seqlab is installed from. Returns whether git made the first commit."""
    check_kept(kept)
    check_name(name)
    ours, experiment = our_files(), THIN[kept[0]][1]
    recipe = str(ours[PurePosixPath(f"configs/experiment/{experiment}.yaml")])
    (model,) = re.findall(r"override /model: (\w+)", recipe)
    values = {"PACKAGE": name, "PIN": pin, "EXPERIMENT": experiment, "MODEL": model}

    def filled(text: str) -> str:
        return re.sub(rf"__({'|'.join(values)})__", lambda found: values[found[1]], text)

    files: Files = {PurePosixPath(x): ours[PurePosixPath(x)] for x in AS_THEY_ARE}
    files[PurePosixPath("LICENSE.seqlab")] = ours[PurePosixPath("LICENSE")]
    for path, text in ours.items():
        if path.is_relative_to(TEMPLATE):
            inside = str(path.relative_to(TEMPLATE).with_suffix(""))
            files[PurePosixPath(filled(inside))] = filled(str(text))
    modules = dict.fromkeys(x for given in kept for x in THIN[given][0].split())
    with filling(folder) as draft:
        write_files(draft, files)
        copy_modules(draft, name, modules)
        format_code(draft)
    return start_repository(folder, f"Start {name}")

"""Tell a run's pictures from the user's own. A task chooses their names, so each file is marked."""

from itertools import chain, count
from pathlib import Path

METADATA = {"Software": "a run of seqlab"}
_IN_THE_FILE = f"Software\0{METADATA['Software']}".encode()  # as a PNG stores that entry


def is_from_a_run(path: Path) -> bool:
    return path.suffix == ".png" and path.is_file() and _IN_THE_FILE in path.read_bytes()


def path_for(folder: Path, name: str) -> Path:
    """NAME.png or, if the user has a file of that name, NAME.2.png and so on."""
    stems = chain([name], (f"{name}.{number}" for number in count(2)))
    paths = (folder / f"{stem}.png" for stem in stems)
    return next(path for path in paths if not path.exists() or is_from_a_run(path))

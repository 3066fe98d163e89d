"""List all that lies below a folder. `Path.rglob` leaves out what is behind a symbolic link."""

from collections.abc import Iterator
from pathlib import Path


def files_below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """In sorted order. A link that is broken, or leads back up, is listed as if it were a file."""
    above = (*above, folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not any(x.is_relative_to(path.resolve()) for x in above):
            yield from files_below(path, above)
        else:
            yield path

"""An entry is a path that stands for one file or for many:

    data/train.csv   that file, which may be missing
    data/images      all files below that folder
    data/*.jpg       the files of that folder with that suffix
    data/*/          the names of its subfolders

Paths are strings here, since pathlib would take several times as long for a million files.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64

from seqlab.settings.code import digest_of_source

SUBFOLDERS = "*/"
MISSING = "missing"
# An entry with more than this is known by its files' names, sizes and times of modification.
MOST_HASHED_FILES, MOST_HASHED_BYTES = 256, 256 * 2**20
SETTLED_NANOSECONDS = 2 * 10**9  # the coarsest clock of a file system


class File(NamedTuple):
    name: str  # within its entry
    size: int
    modified: int  # in milliseconds, which is all that some ways of copying keep
    changed: int  # the ctime, in nanoseconds: any edit moves it, and so does a copy
    path: str


def digest_of(entry: str) -> str:
    return digest_and_stamp(entry)[0]


def digest_and_stamp(
    entry: str, earlier: tuple[str, str | None] = ("", None)
) -> tuple[str, str | None]:
    """The stamp is of the files' sizes and times. While it is the `earlier` one, so is the digest.

    A file that is so new that an edit might get the same time has no stamp.
    """
    try:
        if entry.endswith(SUBFOLDERS):
            folders = (x.name for x in children(entry.removesuffix(SUBFOLDERS)) if x.is_dir())
            return _hashed(sorted(folders)), None
        if entry.endswith(".py") and os.path.isfile(entry):
            return digest_of_source(Path(entry)), None
        files = sorted(_files_of(entry))
        if len(files) > MOST_HASHED_FILES or sum(x.size for x in files) > MOST_HASHED_BYTES:
            return _hashed([file[:3] for file in files]), None
        is_settled = all(time.time_ns() - x.changed > SETTLED_NANOSECONDS for x in files)
        stamp = _hashed(files) if is_settled and os.name == "posix" else None
        return earlier if stamp and stamp == earlier[1] else (_digest_of_content(files), stamp)
    except OSError:
        return MISSING, None


def pattern_for(file: str) -> str:
    """data/*.jpg, for data/cat.jpg."""
    folder, name = os.path.split(file)
    return os.path.join(folder, "*" + os.path.splitext(name)[1])


def folders_above(path: str) -> Iterator[str]:
    """The nearest first."""
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def children(folder: str) -> list[os.DirEntry[str]]:
    """Without the files that tools leave there, such as .DS_Store or a lock."""
    with os.scandir(folder) as found:
        visible = (x for x in found if not x.name.startswith((".", "__pycache__")))
        return [x for x in visible if not x.name.endswith(".lock")]


def files_below(folder: str, above: tuple[str, ...] = ()) -> Iterator[os.DirEntry[str]]:
    """Through symbolic links, apart from one that leads back up."""
    if (real := os.path.realpath(folder)) in above:
        return
    for child in children(folder):
        if child.is_dir():
            with suppress(PermissionError):  # then the run could not read there either
                yield from files_below(child.path, (*above, real))
        elif child.is_file():
            yield child


def _files_of(entry: str) -> Iterator[File]:
    folder, name = os.path.split(entry)
    paths: Iterable[str]
    if os.path.isdir(entry):
        folder, paths = entry, (x.path for x in files_below(entry))
    elif name.startswith("*"):
        files = (x for x in children(folder) if x.is_file())
        paths = (x.path for x in files if os.path.splitext(x.name)[1] == name[1:])
    else:
        folder, paths = entry, [entry]
    for path in paths:
        found = os.stat(path)
        times = found.st_mtime_ns // 10**6, found.st_ctime_ns
        yield File(path.removeprefix(folder), found.st_size, *times, path)


def _digest_of_content(files: list[File]) -> str:
    digest = xxh3_64()
    for file in files:
        digest.update(ascii((file.name, file.size)).encode())
        digest.update(Path(file.path).read_bytes())
    return digest.hexdigest()


def _hashed(value: object) -> str:
    return xxh3_64(ascii(value).encode()).hexdigest()

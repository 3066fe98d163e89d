"""files_read.jsonl: what a run has read. Its result is not reused once any of that has changed.

The file has a line for each *entry*, which any process of the run may append. An entry is a path
that stands for one file or for many:

    data/train.csv   that file, which may be missing
    data/images      all files below that folder
    data/*.jpg       the files of that folder with that suffix
    data/*/          the names of its subfolders

Paths are strings here, since pathlib would take several times as long for a million files.
"""

import json
import os
import platform
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64

from seqlab.settings.code import digest_of_source

SUBFOLDERS = "*/"
MISSING = "missing"
# An entry with more than this is known by its files' names, sizes and times of modification.
MOST_HASHED_FILES, MOST_HASHED_BYTES = 256, 256 * 2**20
SETTLED_NANOSECONDS = 2 * 10**9  # the coarsest clock of a file system

FILES_READ = "files_read*.jsonl"


# The digest of an entry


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
        if stamp and stamp == earlier[1]:
            return earlier
        return _digest_of_content(files), stamp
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


# The file


@dataclass(frozen=True)
class Line:
    path: str  # the entry, as an absolute path
    digest: str | None  # None once the run has written there, which makes the entry an output
    relative: str | None = None  # the same from the working directory, if the run found it so
    setting: str | None = None  # that names it, or a folder above it
    is_own: bool = False  # the run had written some of its files, as by a download
    stamp: str | None = None  # spares a later check the reading of the files

    def place_now(self) -> str:
        """What the same command would read from the present working directory."""
        if self.relative and os.path.exists(self.relative.partition("*")[0] or "."):
            return os.path.join(os.getcwd(), self.relative)
        return self.path


def record_path(folder: Path, is_first_rank: bool) -> Path:
    """Two machines that append to one file on a network's disk overwrite each other's lines."""
    machine = "" if is_first_rank else f".{zlib.crc32(platform.node().encode()):08x}"
    return folder / FILES_READ.replace("*", machine)


def append(path: Path, lines: Iterable[Line]) -> None:
    for line in lines:
        filled = {key: x for key, x in asdict(line).items() if x or key == "digest"}
        with path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(filled) + "\n")


def parsed(content: bytes) -> Iterator[Line]:
    for line in content.splitlines():
        with suppress(ValueError):  # a kill may have cut it short
            yield Line(**json.loads(line))


def read_record(folder: Path) -> dict[str, Line]:
    """By entry. One that was read in two versions has both digests, and so matches no file."""
    found: dict[str, Line] = {}
    for path in sorted(folder.glob(FILES_READ)):
        for line in parsed(path.read_bytes()):
            first = found.setdefault(line.path, line)
            if first.digest is None or line.digest is None:
                found[line.path] = replace(first, digest=None)
            elif line.digest not in first.digest.split("+"):
                found[line.path] = replace(
                    first, digest=f"{first.digest}+{line.digest}", stamp=None
                )
    return found


def changed_since(folder: Path, launch: str) -> list[Line]:
    """Those of the run's entries whose files are now different, with their present digests."""
    lines = {entry: line for entry, line in read_record(folder).items() if line.digest}
    changed = []
    for entry, line in lines.items():
        is_within_another = "*" in entry and any(x in lines for x in folders_above(entry))
        if not is_within_another:
            now = _digest_for_launch(line.place_now(), line.digest, line.stamp, launch)
            if now != line.digest:
                changed.append(replace(line, digest=now, stamp=None))
    return changed


def carry_over(source: Path, target: Path, launch: str) -> list[Line]:
    """For a run that goes on in the folder `target`. Returns the entries that have changed."""
    changed = changed_since(source, launch)
    earlier = [] if source.resolve() == target.resolve() else read_record(source).values()
    append(record_path(target, is_first_rank=True), [*earlier, *changed])
    return changed


def disagreements(records: Iterable[dict[str, Line]]) -> list[Line]:
    """The entries that these runs have read in different versions.

    A folder that one of them has written into, such as a cache, may differ for that reason alone.
    """
    versions: dict[str, list[Line]] = {}
    for record in records:
        for entry, line in record.items():
            versions.setdefault(entry, []).append(line)
    differing = []
    for lines in versions.values():
        is_an_input = all(line.digest and not line.is_own for line in lines)
        if is_an_input and len({line.digest for line in lines}) > 1:
            differing.append(lines[0])
    return differing


def described(line: Line) -> str:
    """As in "points/test.json, which data.data_dir leads to"."""
    place = line.relative or line.path
    return f"{place}, which {line.setting} leads to," if line.setting else place


@lru_cache(maxsize=4096)
def _digest_for_launch(entry: str, digest: str, stamp: str | None, launch: str) -> str:
    """`launch` is only the cache's key: a sweep looks at a large folder once for all its jobs."""
    return digest_and_stamp(entry, (digest, stamp))[0]

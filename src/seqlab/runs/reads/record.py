"""files_read.jsonl: a line for each entry, which any process of the run may append."""

import json
import os
import platform
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path

from seqlab.runs.reads.entries import digest_and_stamp, folders_above

FILES_READ = "files_read*.jsonl"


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
            changed += [] if now == line.digest else [replace(line, digest=now, stamp=None)]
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
    inputs = (x for x in versions.values() if all(y.digest and not y.is_own for y in x))
    return [lines[0] for lines in inputs if len({line.digest for line in lines}) > 1]


def described(line: Line) -> str:
    """As in "points/test.json, which data.data_dir leads to"."""
    place = line.relative or line.path
    return f"{place}, which {line.setting} leads to," if line.setting else place


@lru_cache(maxsize=4096)
def _digest_for_launch(entry: str, digest: str, stamp: str | None, launch: str) -> str:
    """`launch` is only the cache's key: a sweep looks at a large folder once for all its jobs."""
    return digest_and_stamp(entry, (digest, stamp))[0]

"""Write files so that a failure leaves the earlier version. Also list, hash and lock them."""

import hashlib
import json
import logging
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from seqlab.errors import InputError

log = logging.getLogger(__name__)

QUIET_SECONDS = 2.0  # a shorter wait is not worth a line


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft beside `path`, which takes its place only if the block succeeds."""
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file to write.")
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        yield path
        return
    path = path.resolve()  # write through a link instead of replacing it
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{_unique()}.partial")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yield a draft folder, whose files move into a new or empty `folder` if the block succeeds."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use, and nothing is overwritten: name a new folder.")
    draft = folder / f"{_unique()}.partial"
    draft.mkdir(parents=True)
    try:
        yield draft
        for path in list(draft.iterdir()):
            path.rename(folder / path.name)
    finally:
        shutil.rmtree(draft)


def _unique() -> str:
    """A process id would not do: two nodes that share a file system may have the same."""
    return secrets.token_hex(6)


def write_text(path: Path, text: str, newline: str | None = None) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline=newline)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def read_jsonl(path: Path) -> Iterator[Any]:
    """The records of a file that `write_jsonl` wrote."""
    with path.open(encoding="utf-8") as file:
        yield from map(json.loads, file)


def write_jsonl(path: Path, records: Iterable[Mapping[str, Any]]) -> int:
    """Write each record as it arrives, and return how many there were."""
    count = 0
    with replacing(path) as draft, draft.open("w", encoding="utf-8", buffering=1) as file:
        for record in records:
            line = json.dumps(record, ensure_ascii=False)
            file.write((line if line.isascii() else line.translate(_LINE_BREAKS)) + "\n")
            count += 1
    return count


# JSON allows these raw, but `str.splitlines` and some editors would break the line at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def content_digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def files_below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """In sorted order. A link that is broken, or leads back up, is listed as if it were a file."""
    above = (*above, folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not any(x.is_relative_to(path.resolve()) for x in above):
            yield from files_below(path, above)
        else:
            yield path


@contextmanager
def locked(path: Path | str, holder: str, timeout: float | None = None) -> Iterator[None]:
    """`holder` completes "Waiting for ...". Raises `Timeout` after `timeout` more seconds."""
    lock = FileLock(path)
    try:
        lock.acquire(QUIET_SECONDS)
    except Timeout:
        log.warning("Waiting for %s. It holds the lock %s.", holder, path)
        lock.acquire(-1 if timeout is None else timeout)
    try:
        yield
    finally:
        lock.release()

"""Lock a file against other jobs, and say so when that means waiting."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)

QUIET_SECONDS = 2.0  # a shorter wait is not worth a line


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

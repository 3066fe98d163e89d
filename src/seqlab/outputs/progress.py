"""Show progress as a bar on a terminal, and as a plain line now and then in a file."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from tqdm import tqdm

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 30


def can_redraw(stream: TextIO) -> bool:
    return stream.isatty() or "ipykernel" in sys.modules


def hide_library_bars_from_files() -> None:
    """Before `datasets` and `huggingface_hub` are imported, which is when they read these."""
    for library in () if can_redraw(sys.stderr) else ("HUB", "DATASETS"):
        os.environ.setdefault(f"HF_{library}_DISABLE_PROGRESS_BARS", "1")


class NowAndThen:
    def __init__(self) -> None:
        self.last = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self.last >= SECONDS_BETWEEN_LINES

    def write(self, line: str) -> None:
        self.last = time.monotonic()
        log.info("%s", line)


@contextmanager
def counting(total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Yields a function to call with the number of units that have just been done."""
    if can_redraw(sys.stderr):
        with tqdm(total=total, unit=unit) as bar:
            yield bar.update
        return
    lines, done = NowAndThen(), 0

    def update(count: int) -> None:
        nonlocal done
        done += count
        if lines.is_due():
            lines.write(f"{done} of {total} {unit}s")

    yield update

"""Show progress as a bar on a terminal, and as a plain line now and then in a file."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from seqlab.outputs.terminal import RateLimitedLog, can_redraw

log = logging.getLogger(__name__)


@contextmanager
def counting(total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Yields a function to call with the number of units that have just been done."""
    if can_redraw(sys.stderr):
        with tqdm(total=total, unit=unit) as bar:
            yield bar.update
        return
    lines, done = RateLimitedLog(), 0

    def update(count: int) -> None:
        nonlocal done
        done += count
        if lines.is_due():
            lines.write(f"{done} of {total} {unit}s")

    yield update

"""Write to a terminal or a log file: users' text without control characters, and progress."""

import logging
import os
import sys
import time
from typing import TextIO

log = logging.getLogger(__name__)

_CONTROLS = [*range(0x20), *range(0x7F, 0xA0)]
_ESCAPED = {code: f"\\x{code:02x}" for code in _CONTROLS if chr(code) not in "\n\t"}

SECONDS_BETWEEN_LINES = 30


def printable(text: str) -> str:
    """With each control character written out, as \\x1b. Line breaks and tabs stay."""
    return text.translate(_ESCAPED)


class PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def can_redraw(stream: TextIO) -> bool:
    return stream.isatty() or "ipykernel" in sys.modules


def hide_library_bars_from_files() -> None:
    """Before `datasets` and `huggingface_hub` are imported, which is when they read these."""
    for library in () if can_redraw(sys.stderr) else ("HUB", "DATASETS"):
        os.environ.setdefault(f"HF_{library}_DISABLE_PROGRESS_BARS", "1")


class RateLimitedLog:
    def __init__(self) -> None:
        self.last = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self.last >= SECONDS_BETWEEN_LINES

    def write(self, line: str) -> None:
        self.last = time.monotonic()
        log.info("%s", line)

"""The one progress display of a study or a try: a line that is redrawn, or one now and then."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from seqlab.outputs.terminal import RateLimitedLog, can_redraw
from seqlab.runs.status import STATUS, Status, read_status

SECONDS_BETWEEN_LOOKS = 2


class Progress:
    def __init__(self, total: int, name: str = "Study", leaves_line: bool = True) -> None:
        self.name, self.leaves_line = name, leaves_line
        self.total, self.terminal, self.lines = total, sys.stdout, RateLimitedLog()
        self.done: set[tuple[str, Path]] = set()  # by launch and folder
        self.skipped: set[tuple[str, Path]] = set()  # those of `done` that had finished before
        self.start = time.monotonic()
        self._read: dict[Path, tuple[int, Status | None]] = {}  # with the time of the file

    @contextmanager
    def watching(self, folders: Sequence[Path], launch: str) -> Iterator[None]:
        """From a thread that looks at the folders, since the jobs may run on other machines."""
        earlier = {path for path, status in self._statuses(folders) if status.state == "finished"}
        stop = threading.Event()

        def look() -> None:
            for path, status in self._statuses(folders):
                if status.launch == launch and status.state in ("finished", "failed"):
                    self.done.add((launch, path))
                    if path in earlier:
                        self.skipped.add((launch, path))
            self._show()

        def watch() -> None:
            while not stop.wait(SECONDS_BETWEEN_LOOKS):
                look()

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            watcher.join()
            look()

    def _statuses(self, folders: Sequence[Path]) -> Iterator[tuple[Path, Status]]:
        for file in (file for folder in folders for file in folder.glob(f"*/{STATUS}")):
            with suppress(OSError):
                if self._read.get(file, [None])[0] != (written := file.stat().st_mtime_ns):
                    self._read[file] = written, read_status(file.parent)
                if status := self._read[file][1]:
                    yield file.parent, status

    def _line(self) -> str:
        line = f"{self.name}: {len(self.done)} of {self.total} jobs done"
        ran = self.done - self.skipped
        if not ran or len(self.done) == self.total:
            return line
        left = (time.monotonic() - self.start) / len(ran) * (self.total - len(self.done))
        return f"{line}, about {timedelta(seconds=round(left))} left"

    def _show(self) -> None:
        if can_redraw(self.terminal):
            print(f"\r{self._line():70}", end="", file=self.terminal, flush=True)
        elif self.lines.is_due():
            self.lines = RateLimitedLog()
            print(self._line(), file=self.terminal, flush=True)

    def close(self) -> None:
        if can_redraw(self.terminal):
            print(f"\r{'':70}\r", end="", file=self.terminal, flush=True)
        if self.leaves_line:
            print(self._line(), file=self.terminal)

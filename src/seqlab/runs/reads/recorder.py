"""Turn a run's reads into entries. Where it reads many files, one entry stands for them all."""

import os
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from seqlab.runs.reads import record
from seqlab.runs.reads.entries import (
    SUBFOLDERS,
    children,
    digest_and_stamp,
    folders_above,
    pattern_for,
)
from seqlab.runs.reads.record import Line

MANY = 64  # files with one suffix, or subfolders, of a folder: from here on they are one entry


class Recorder:
    """A loader's workers each have a copy. They learn of each other's entries from the file."""

    def __init__(self, file: Path, named: dict[str, str]) -> None:
        """`file` is in the run's folder. `named` has the settings by the path that each names."""
        self.file, self.named, self.working_dir = file, named, os.getcwd()
        self.written: set[str] = set()
        self.above_written: set[str] = set()
        # These gain files for many reasons, so no entry stands for all that is in them.
        busy = str(file.parent), self.working_dir, os.path.expanduser("~")
        self.busy = {x for path in busy for x in (path, *folders_above(path))}
        self.listed_busy: set[str] = set()
        self.known: dict[str, str | None] = {}  # the digests by entry
        self.members: dict[str, set[str]] = defaultdict(set)  # by a folder or a pattern
        self._offset = 0
        self._catch_up()

    def covers(self, path: str) -> bool:
        """Whether a read of `path` adds nothing. Most reads of a large data set end here."""
        if path in self.known or path in self.written:
            return True
        pattern = pattern_for(path)
        if self.known.get(pattern) and len(self.members[pattern]) >= MANY:
            return True
        return any(x in self.written or self.known.get(x) for x in folders_above(path))

    def read(self, path: str, is_relative: bool = False) -> None:
        """For a file, or for a folder with all that is below it."""
        self._catch_up()
        if self.covers(path):
            return
        self.add(path, is_relative)
        pattern = pattern_for(path)
        if len(self.members[pattern]) >= MANY or os.path.dirname(path) in self.listed_busy:
            self.add(pattern, is_relative)
        self._join_subfolders(path, is_relative)

    def listed(self, folder: str, is_relative: bool = False) -> None:
        """A file that is added later counts if the folder had one with its suffix."""
        self._catch_up()
        if folder in self.busy:
            self.listed_busy.add(folder)  # of its files, those count that are like one that is read
            return
        if self.covers(folder):
            return
        with suppress(OSError):
            patterns = {pattern_for(x.path) for x in children(folder) if x.is_file()}
            for entry in *sorted(patterns), os.path.join(folder, SUBFOLDERS):
                self.add(entry, is_relative)
            self._join_subfolders(os.path.join(folder, "*"), is_relative)

    def wrote(self, path: str, is_folder: bool = False) -> None:
        """What the run writes is no input, even if the run reads it too."""
        above = list(folders_above(path))
        if any(x in self.written for x in above):
            return
        self._catch_up()
        if is_folder:
            holders = [os.path.join(above[0], SUBFOLDERS)]
        else:
            holders = [path, pattern_for(path), *above]
            if os.path.isdir(path):  # which is about to be moved or removed
                holders += [x for x in self.known if x.startswith(path + os.sep)]
            self.written.add(path)
        self.above_written.update(holders)
        record.append(self.file, [Line(x, None) for x in holders if self.known.get(x)])
        self._catch_up()

    def add(self, entry: str, is_relative: bool = False, digest: str | None = None) -> None:
        if entry in self.known:
            return
        relative = None
        if is_relative or entry.startswith(self.working_dir + os.sep):
            relative = os.path.relpath(entry, self.working_dir) + os.sep * entry.endswith(os.sep)
        is_own = entry in self.above_written
        digest, stamp = (digest, None) if digest else digest_and_stamp(entry)
        line = Line(entry, digest, relative, self.setting_for(entry), is_own, stamp)
        record.append(self.file, [line])
        self._catch_up()

    def setting_for(self, path: str) -> str | None:
        return next((self.named[x] for x in (path, *folders_above(path)) if x in self.named), None)

    def _join_subfolders(self, path: str, is_relative: bool) -> None:
        for folder in folders_above(path):
            if len(self.members[folder]) >= MANY and folder not in self.busy:
                return self.add(folder, is_relative)

    def _catch_up(self) -> None:
        """Take in the lines that any process has added since the last call."""
        with suppress(FileNotFoundError), self.file.open("rb") as file:
            file.seek(self._offset)
            whole_lines, end, _ = file.read().rpartition(b"\n")
            self._offset += len(whole_lines + end)
            for line in record.parsed(whole_lines):
                if self.known.get(line.path, "") is not None:
                    self.known[line.path] = line.digest
                self._count(line.path.removesuffix(os.sep))

    def _count(self, entry: str) -> None:
        self.members[pattern_for(entry)].add(entry)
        above = list(folders_above(entry))
        for subfolder, folder in pairwise(above):
            self.members[folder].add(subfolder)

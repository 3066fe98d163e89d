"""See which files a run reads, and turn them into the entries of files_read.py.

An audit hook (PEP 578) sees each file that Python opens, lists, runs or changes, and whose code
asked for it. The `Recorder` keeps the list short: where a run reads many files, one entry stands
for them all.
"""

import multiprocessing
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import FrameType
from typing import Any

from seqlab.runs import files_read
from seqlab.runs.files_read import (
    SUBFOLDERS,
    Line,
    children,
    digest_and_stamp,
    digest_of,
    folders_above,
    pattern_for,
)
from seqlab.settings.code import is_library

Reader = tuple[str, str]  # the file and the name of the user's function that has asked for a read
LIBRARY: Reader = "", ""  # a library's data set or module, which the Trainer has called

_LISTS = "os.listdir", "os.scandir"
_WRITES = {"os.remove", "os.rename", "os.truncate", "shutil.rmtree"}
_WRITES |= {"tempfile.mkstemp", "tempfile.mkdtemp"}
_EVENTS = frozenset(["open", "sqlite3.connect", "exec", "os.mkdir", *_LISTS, *_WRITES])
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND  # np.memmap reads with O_RDWR

_SYSTEM = "/proc", "/sys", "/dev", "/etc", "/usr/lib", "/usr/share", "/System", "~/.config"
_CACHES = "~/.cache/huggingface", "~/.cache/matplotlib", "~/.matplotlib"
_CACHE_VARIABLES = "HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "MPLCONFIGDIR"
# What these modules read is their own business, and no input of the code that calls them.
_TOOLS = (
    *("wandb.", "filelock.", "triton.", "torch._inductor.", "torch._dynamo."),
    *("lightning.pytorch.loggers.", "lightning.fabric.loggers.", "lightning.pytorch.callbacks."),
    *("lightning.pytorch.profilers.", "importlib.metadata.", "pkgutil.", "seqlab.data.cache."),
)
_IMPORT_SYSTEM = "importlib._bootstrap", "_frozen_importlib", "zipimport."
_COMMANDS = "seqlab.runs.train.", "seqlab.runs.evaluate.", "seqlab.cli."
_RESEARCH_CODE = "seqlab.tasks.", "seqlab.models.", "seqlab.nn.", "seqlab.search."
_CALLS_USERS_OBJECTS = "lightning.", "torch.utils.data."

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
        files_read.append(self.file, [Line(x, None) for x in holders if self.known.get(x)])
        self._catch_up()

    def add(self, entry: str, is_relative: bool = False, digest: str | None = None) -> None:
        if entry in self.known:
            return
        relative = None
        if is_relative or entry.startswith(self.working_dir + os.sep):
            relative = os.path.relpath(entry, self.working_dir)
            if entry.endswith(os.sep):  # as in data/*/, which relpath drops
                relative += os.sep
        is_own = entry in self.above_written
        digest, stamp = (digest, None) if digest else digest_and_stamp(entry)
        line = Line(entry, digest, relative, self.setting_for(entry), is_own, stamp)
        files_read.append(self.file, [line])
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
            for line in files_read.parsed(whole_lines):
                if self.known.get(line.path, "") is not None:
                    self.known[line.path] = line.digest
                self._count(line.path.removesuffix(os.sep))

    def _count(self, entry: str) -> None:
        self.members[pattern_for(entry)].add(entry)
        above = list(folders_above(entry))
        for subfolder, folder in pairwise(above):
            self.members[folder].add(subfolder)


class _Watch:
    """The state of one process."""

    def __init__(self) -> None:
        self.depth = 0  # of `listening` blocks
        self.recorder: Recorder | None = None
        self.code: Collection[str] = ()  # the files whose digests the run has in code.json
        self.readers: set[Reader] = set()  # that have read something in the present run
        # A module runs once in a process, and a function may keep what it has read. So a later job
        # of a sweep depends on files that it does not open. These are their digests.
        self.earlier: dict[Reader, dict[str, str]] = defaultdict(dict)
        self.thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return _watch_in_new_process, (self.recorder, self.code)


_watch = _Watch()


@contextmanager
def listening() -> Iterator[None]:
    """Around anything that may import the user's modules, which may read files as they load."""
    _install()
    _watch.depth += 1
    try:
        yield
    finally:
        _watch.depth -= 1


@contextmanager
def watching(recorder: Recorder, code: Collection[str]) -> Iterator[None]:
    """Tell `recorder` of all reads, also of those in processes that start within the block."""
    # multiprocessing pickles this dictionary for each process that it does not fork.
    inherited = vars(multiprocessing.current_process())["_config"]
    _watch.recorder, _watch.code, _watch.readers = recorder, code, set()
    inherited[__name__] = _watch
    try:
        with listening():
            yield
    finally:
        with suppress(OSError):  # there may be a better error on its way
            tell_recorder(_add_earlier_reads)
        _watch.recorder = None
        inherited.pop(__name__, None)


def tell_recorder(call: Callable[[Recorder], None]) -> None:
    """`call(recorder)`, whose own reads are not recorded."""
    if _watch.recorder is not None:
        with _unwatched():
            call(_watch.recorder)


def _add_earlier_reads(recorder: Recorder) -> None:
    for reader, digests in _watch.earlier.items():
        if reader[0] in _watch.code and reader not in _watch.readers:
            for path in digests.keys() - {*_watch.code}:
                recorder.add(path, digest=digests[path])


def _watch_in_new_process(recorder: Recorder | None, code: Collection[str]) -> _Watch:
    _install()
    _watch.depth, _watch.recorder, _watch.code = 1, recorder, code
    return _watch


@cache  # a hook cannot be removed, so it is added once
def _install() -> None:
    sys.addaudithook(_on_event)


@contextmanager
def _unwatched() -> Iterator[None]:
    _watch.thread.is_busy = True
    try:
        yield
    finally:
        _watch.thread.is_busy = False


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and _watch.depth and not getattr(_watch.thread, "is_busy", False):
        with _unwatched():
            _handle(event, arguments, sys._getframe().f_back)


def _handle(event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
    recorder, given = _watch.recorder, arguments[0]
    if event == "exec":
        given = getattr(given, "co_filename", "")
    elif event in _LISTS and given is None:
        given = "."
    if not isinstance(given, str | bytes | os.PathLike):  # a file that is open already
        return
    given = os.fsdecode(given)
    path, is_relative = os.path.abspath(given), not os.path.isabs(given)

    if event == "os.mkdir":
        if recorder and not os.path.exists(path):
            recorder.wrote(path, is_folder=True)
    elif event in _WRITES or (event == "open" and (arguments[2] or 0) & _WRITING):
        if recorder and _names_what_it_changes(event, path, arguments):
            recorder.wrote(path)
            if event == "os.rename":
                recorder.wrote(os.path.abspath(os.fsdecode(arguments[1])))
    elif _may_be_an_input(event, path) and (reader := _reader(frame, event == "exec")):
        _note_read(event, path, is_relative, reader)


def _names_what_it_changes(event: str, path: str, arguments: tuple[Any, ...]) -> bool:
    if event == "open":  # tempfile "opens" the folder in which it creates a file
        return not os.path.isdir(path)
    # shutil.rmtree removes files by their bare names, within a folder that it has opened.
    return event != "os.remove" or arguments[1] in (None, -1)


def _may_be_an_input(event: str, path: str) -> bool:
    if _watch.recorder and _watch.recorder.covers(path):
        return False
    if event == "exec":
        may_be = path.endswith(".py") and os.path.isfile(path)
    elif event in _LISTS:
        may_be = True
    else:  # source files are also opened for tracebacks, and a pipe can be read only once
        is_special = os.path.exists(path) and not os.path.isfile(path)
        may_be = not (is_special or path.endswith((".py", ".pyc")))
    if not may_be or is_library(path):
        return False
    caches = filter(None, map(os.environ.get, _CACHE_VARIABLES))
    others = {os.path.abspath(os.path.expanduser(x)) for x in (*_SYSTEM, *_CACHES, *caches)}
    return others.isdisjoint([path, *folders_above(path)])


def _reader(frame: FrameType | None, is_import: bool) -> Reader | None:
    """Who has asked, from the innermost call outwards. None for the engine, and for a tool."""
    is_for_the_engine = False
    while frame is not None:
        module, file = f"{frame.f_globals.get('__name__')}.", frame.f_code.co_filename
        if module.startswith(_IMPORT_SYSTEM) and not is_import:
            return None
        if module.startswith(_TOOLS + _COMMANDS):
            return None
        if module.startswith(_CALLS_USERS_OBJECTS):
            return None if is_for_the_engine else LIBRARY
        if module.startswith("seqlab.") and not module.startswith(_RESEARCH_CODE):
            is_for_the_engine = True
        elif not (file.startswith("<") or is_library(file)):
            return file, frame.f_code.co_qualname
        frame = frame.f_back
    return None if is_for_the_engine else LIBRARY  # a thread of a pool, for example


def _note_read(event: str, path: str, is_relative: bool, reader: Reader) -> None:
    recorder = _watch.recorder
    _watch.readers.add(reader)
    if event in _LISTS:
        if recorder:
            recorder.listed(path, is_relative)
    elif recorder is None:
        if reader[1] == "<module>":
            _watch.earlier[reader][path] = digest_of(path)
    elif path not in _watch.code:
        recorder.read(path, is_relative)
        if (digest := recorder.known.get(path)) and not recorder.setting_for(path):
            _watch.earlier[reader][path] = digest

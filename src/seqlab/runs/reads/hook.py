"""An audit hook (PEP 578), which sees each file that Python opens, lists, runs or changes."""

import multiprocessing
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import FrameType
from typing import Any

from seqlab.runs.reads.entries import digest_of, folders_above
from seqlab.runs.reads.recorder import Recorder
from seqlab.settings.blame import is_library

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

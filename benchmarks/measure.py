"""What the benchmarks share: a process for each contestant, its memory, and the table."""

import ctypes
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.machine import processor

# glibc keeps freed memory instead of handing it back. Fresh pages are slow to touch in a virtual
# machine, and the ratios would otherwise flatter whoever allocates less.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}


def in_own_process(module: str, *arguments: object, **environment: str) -> Any:
    """Run `python -m module`, and return the JSON on the last line of its output."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    output = subprocess.check_output(command, env=os.environ | environment, text=True)
    return json.loads(output.splitlines()[-1])


def whole_process(command: Sequence[object], **environment: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of a command."""
    start, words = time.perf_counter(), list(map(str, command))
    to_stderr = [(os.POSIX_SPAWN_DUP2, 2, 1)]  # so that stdout holds the benchmark's table alone
    child = os.posix_spawn(words[0], words, os.environ | environment, file_actions=to_stderr)
    _, status, usage = os.wait4(child, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), words)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def train_config(*overrides: str) -> Any:
    # Imported here, so that a peer's process does not pay for them.
    from hydra import compose, initialize_config_dir
    from omegaconf import OmegaConf

    from seqlab.cli.composing.config_folders import CONFIGS

    with initialize_config_dir(str(CONFIGS), version_base="1.3"):
        return OmegaConf.to_container(compose("train", list(overrides)), resolve=True)


def megabytes(field: str) -> float:
    """This process's resident memory on Linux: VmRSS now, or VmHWM at its peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return int(dict(line.split(":", 1) for line in lines)[field].split()[0]) / 1024


def watch_unmapped(samples: list[float]) -> None:
    """Run in a thread: Linux keeps no peak that leaves mapped files out."""
    while True:
        samples.append(megabytes("RssAnon"))
        time.sleep(0.02)


def reset_peak() -> float:
    """Hand back the memory that is free, measure the peak anew, and return the megabytes in use."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return megabytes("VmRSS")


@cache  # once, however many tables follow
def _name_the_processor() -> None:
    print(f"Processor: {processor()}\n")


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, to paste into the docs."""
    _name_the_processor()
    for row in [columns, ["---"] * len(columns), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")

"""What the benchmarks share: a process for each contestant, its memory, and the table."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from seqlab.cli.main import CONFIGS

# glibc keeps freed memory instead of handing it back. Fresh pages are slow to touch in a virtual
# machine, and the ratios would otherwise flatter whoever allocates less.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}


def in_own_process(module: str, *arguments: object, **environment: str) -> Any:
    """Run `python -m module`, and return the JSON on the last line of its output."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    output = subprocess.check_output(command, env=os.environ | environment, text=True)
    return json.loads(output.splitlines()[-1])


def train_config(*overrides: str) -> Any:
    with initialize_config_dir(str(CONFIGS), version_base="1.3"):
        return OmegaConf.to_container(compose("train", list(overrides)), resolve=True)


def megabytes(field: str) -> float:
    """This process's resident memory on Linux: VmRSS now, or VmHWM at its peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return int(dict(line.split(":", 1) for line in lines)[field].split()[0]) / 1024


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, to paste into the docs."""
    for row in [columns, ["---"] * len(columns), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")

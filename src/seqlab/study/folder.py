"""Where a study keeps what."""

import re
from pathlib import Path

PLAN, TESTED, RESULTS = "plan.json", "tested_plans", "final_runs.json"


def is_a_study(folder: Path) -> bool:
    return (folder / PLAN).is_file() and any((folder / x).is_dir() for x in ("trials", "final"))


def sweep_folder(folder: Path, stage: str, method: str) -> Path:
    """`stage` is "trials" or "final"."""
    return folder / stage / re.sub(r"[^\w-]", "_", method)

"""Where a study keeps what."""

import re
from pathlib import Path

PLAN, TESTED, RESULTS = "plan.json", "tested_plans", "final_runs.json"
SOURCE, LOG = "study_file.yaml", "study.log"


def is_a_study(folder: Path) -> bool:
    return (folder / PLAN).is_file() and any((folder / x).is_dir() for x in ("trials", "final"))


def sweep_folder(folder: Path, stage: str, condition: str, method: str) -> Path:
    """`stage` is "trials" or "final". A study without conditions has no folder for one."""
    return folder.joinpath(stage, *(re.sub(r"[^\w-]", "_", name) for name in (condition, method)))

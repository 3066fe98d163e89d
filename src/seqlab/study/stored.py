"""Read a finished study's table again from its folder."""

import csv
import math
from pathlib import Path
from typing import Any

from seqlab.errors import InputError
from seqlab.outputs.files import read_json
from seqlab.reports.runs import Run, find_runs
from seqlab.reports.summary import Group, recorded_direction
from seqlab.runs.status import read_status
from seqlab.study.folder import PLAN, RESULTS, sweep_folder
from seqlab.study.plan import parse_plan
from seqlab.study.table import StudyTable


def read_table(folder: Path) -> StudyTable:
    """That of the last plan that was finished. The folder may have runs of other plans too."""
    results = read_json(folder / RESULTS) or _results_from_table(folder)
    finals = {
        condition: {name: [_final_run(folder / path) for path in runs[name]] for name in runs}
        for condition, runs in results["finals"].items()
    }
    return StudyTable(parse_plan(results["plan"], folder / RESULTS), results["directions"], finals)


def _final_run(folder: Path) -> Run:
    if (status := read_status(folder)) is None or status.state != "finished":
        raise InputError(f"The study's run {folder} is missing: give seqlab-study its file again.")
    return Run(folder, status)


def _results_from_table(folder: Path) -> dict[str, Any]:
    """Format 3 did not list its final runs. They are the launch that has table.csv's mean."""
    unfinished = InputError(
        f"The study in {folder} has not finished: give seqlab-study its file again. For its runs "
        f"so far, name {folder / 'trials'}."
    )
    if not (folder / "table.csv").exists():
        raise unfinished
    stored = read_json(folder / PLAN)
    plan = parse_plan({x: stored[x] for x in stored if x != "format_version"}, folder / PLAN)
    metric = plan.conditions[0].test_metric
    with (folder / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        means = [row.get(f"{metric} mean") for row in csv.DictReader(file)]
    if len(means) != len(plan.methods) or None in means:
        raise unfinished

    groups = {}
    for name, mean in zip(plan.methods, means, strict=True):
        runs = find_runs([sweep_folder(folder, "final", "", name)])
        for launch in {run.status.launch for run in runs}:
            group = Group({}, [run for run in runs if run.status.launch == launch])
            score = group.score(metric)
            if score.n == plan.seeds and math.isclose(score.mean or 0, float(mean or 0)):
                groups[name] = group
    if len(groups) < len(plan.methods):
        raise unfinished
    direction = plan.direction or recorded_direction([*groups.values()], metric)
    finals = {name: [x.folder.relative_to(folder) for x in y.runs] for name, y in groups.items()}
    return {"plan": plan.as_stored(), "directions": [direction], "finals": {"": finals}}

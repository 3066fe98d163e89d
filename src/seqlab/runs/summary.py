"""Group the runs in a folder by what differs between them, and sum up each group over its seeds."""

import csv
import json
import logging
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from seqlab.compat.stored import without_added
from seqlab.errors import InputError
from seqlab.runs.folder import REFUSED, REPLACED, STATUS, Status, read_metrics, read_status

log = logging.getLogger(__name__)

INCIDENTAL = "seed", "trust_checkpoint"  # runs that differ in these alone are repeats


@dataclass(frozen=True)
class Run:
    folder: Path
    status: Status

    @property
    def metrics(self) -> dict[str, float | None]:
        return read_metrics(self.folder) if self.status.state == "finished" else {}


def read_history(folder: Path) -> dict[str, dict[int, float]]:
    """Each metric's values by step, as the CSV logger has them."""
    found: dict[str, dict[int, float]] = defaultdict(dict)
    for path in folder.glob("*/version_0/metrics.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                if None not in row.values():  # a kill may have cut the last row short
                    for name in row.keys() - {"step"}:
                        if row[name]:
                            found[name][int(row["step"])] = float(row[name])
    return dict(found)


class Score(NamedTuple):
    mean: float | None
    std: float | None  # of a sample, so it needs two runs
    n: int


@dataclass(frozen=True)
class Group:
    labels: dict[str, str]  # what sets it apart from the other groups
    runs: list[Run]

    @property
    def name(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.labels.items()) or "all runs"

    @property
    def counts(self) -> dict[str, int]:
        states = Counter(run.status.state for run in self.runs)
        done = {"finished": states["finished"], "failed": states["failed"]}
        return done | {"unfinished": len(self.runs) - sum(done.values())}

    def score(self, metric: str) -> Score:
        found = (run.metrics.get(metric) for run in self.runs)
        values = [x for x in found if x is not None and math.isfinite(x)]
        mean = statistics.fmean(values) if values else None
        return Score(mean, statistics.stdev(values) if len(values) > 1 else None, len(values))


def read_groups(folder: str | Path) -> list[Group]:
    """For a run, a sweep, or any folder that holds some."""
    runs = _find(Path(folder).expanduser())
    by_settings: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_settings[json.dumps(_settings(run, runs), sort_keys=True)].append(run)
    members = list(by_settings.values())
    labels = _labels([x[0] for x in members], [json.loads(x) for x in by_settings])
    groups = [Group(*pair) for pair in zip(labels, members, strict=True)]
    for group in groups:
        seeds = [run.status.seed for run in group.runs if run.status.state == "finished"]
        if len(set(seeds)) < len(seeds):
            log.warning("A seed occurs twice in %s, so its deviation is too small.", group.name)
    return groups


def choose_metrics(groups: Sequence[Group], patterns: Sequence[str] = ()) -> list[str]:
    """Those that match a pattern; by default, all but the figures for single labels."""
    names = list(dict.fromkeys(name for x in groups for run in x.runs for name in run.metrics))
    chosen = [] if patterns else [name for name in names if name.count("/") == 1]
    for pattern in patterns:
        if not (found := [name for name in names if name == pattern or fnmatchcase(name, pattern)]):
            raise InputError(f"No run has the metric {pattern}: choose from {', '.join(names)}.")
        chosen += found
    return list(dict.fromkeys(chosen))


def learning_curves(groups: Sequence[Group]) -> dict[str, dict[str, list[dict[int, float]]]]:
    """The losses and the monitored metric: for each, every group's curves."""
    panels: dict[str, dict[str, list[dict[int, float]]]] = {}
    for group in groups:
        for run in group.runs:
            history, monitor = read_history(run.folder), run.status.settings.get("monitor")
            for name in dict.fromkeys(["train/loss", "val/loss", monitor]):
                if name in history:
                    panels.setdefault(name, {}).setdefault(group.name, []).append(history[name])
    return panels


def _find(folder: Path) -> list[Run]:
    aside = {REPLACED, REFUSED}
    paths = [x.parent for x in folder.rglob(STATUS) if not aside & {*x.relative_to(folder).parts}]
    paths.sort(key=lambda path: (path.parent, len(path.name), path.name))  # job 2 before job 10
    runs = [Run(path, status) for path in paths if (status := read_status(path))]
    if not runs:
        raise InputError(f"There is no run in {folder}: name a run's or a sweep's folder.")
    # A run that was interrupted, and then resumed in another folder, is one run.
    finished = {run.status.id for run in runs if run.status.state == "finished"}
    return [x for x in runs if x.status.state == "finished" or x.status.id not in finished]


def _settings(run: Run, runs: list[Run]) -> dict[str, Any]:
    def plain(status: Status) -> dict[str, Any]:
        return {
            key: x for key, x in without_added(status.settings).items() if key not in INCIDENTAL
        }

    # A job that failed before it had read its data belongs with the others of its settings.
    alike = (x.status for x in runs if x.status.data and plain(x.status) == plain(run.status))
    data = run.status.data or next((status.data for status in alike), {})
    return plain(run.status) | {f"{name} data": x["sha256"][:8] for name, x in data.items()}


def _labels(firsts: list[Run], settings: list[dict[str, Any]]) -> list[dict[str, str]]:
    """The overrides that differ, then as few further settings as tell all groups apart."""
    typed = [dict(x.lstrip("+").partition("=")[::2] for x in r.status.overrides) for r in firsts]
    values = [
        {key: _text(x) for key, x in (overrides | own).items()}
        for overrides, own in zip(typed, settings, strict=True)
    ]

    def kinds(keys: list[str]) -> int:
        return len({tuple(own.get(key) for key in keys) for own in values})

    named = dict.fromkeys(key for overrides in typed for key in overrides)
    keys = [key for key in named if key not in INCIDENTAL and kinds([key]) > 1]
    others = list(dict.fromkeys(key for own in settings for key in own))
    while kinds(keys) < kinds(keys + others):
        keys.append(max(others, key=lambda key: kinds([*keys, key])))
    return [{key: own.get(key, "") for key in keys} for own in values]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

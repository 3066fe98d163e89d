"""Group the runs in a folder by what differs between them, and sum up each group over its seeds."""

import csv
import hashlib
import json
import math
import pkgutil
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from seqlab.errors import InputError
from seqlab.reports.checks import check_code, check_repeats, repeats_a_seed
from seqlab.reports.runs import Run, find_runs
from seqlab.runs.files_read import disagreements
from seqlab.runs.provenance import short_commit
from seqlab.runs.status import Status, read_code
from seqlab.settings.compare import without_nulls
from seqlab.settings.migration import records_sources
from seqlab.settings.rules import INCIDENTAL, TRAINED
from seqlab.training.monitoring import direction_of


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
    note: str = ""  # to go under a table, such as how its settings were chosen

    @property
    def name(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.labels.items()) or "all runs"

    @property
    def counts(self) -> dict[str, int]:
        states = Counter(run.status.state for run in self.runs)
        done = {"finished": states["finished"], "failed": states["failed"]}
        return done | {"unfinished": len(self.runs) - sum(done.values())}

    def values(self, metric: str) -> dict[Path, float]:
        """By folder, for the runs that have a finite one."""
        found = {run.folder: run.figures.get(metric) for run in self.runs}
        return {folder: x for folder, x in found.items() if x is not None and math.isfinite(x)}

    def score(self, metric: str) -> Score:
        values = list(self.values(metric).values())
        mean = statistics.fmean(values) if values else None
        return Score(mean, statistics.stdev(values) if len(values) > 1 else None, len(values))

    def by_fold(self, metric: str) -> dict[int | None, float]:
        """Each fold's mean over its seeds."""
        values, found = self.values(metric), defaultdict(list)
        for run in self.runs:
            if run.folder in values:
                found[run.fold].append(values[run.folder])
        return {fold: statistics.fmean(scores) for fold, scores in found.items()}

    def scored_on(self, prefix: str) -> list[Run]:
        return [run for run in self.runs if any(x.startswith(f"{prefix}/") for x in run.metrics)]

    def value_of(self, key: str) -> str | None:
        """Of a label, a setting or a config group that the command named, as a table shows it."""
        status = self.runs[0].status
        trained = {x.removeprefix(f"{TRAINED}."): y for x, y in status.settings.items()}
        known = _typed(status) | status.settings | trained
        known |= {name: label for name, label in self.labels.items() if label}
        return _text(known[key]) if key in known else None


def read_groups(folder: str | Path, *more: str | Path) -> list[Group]:
    """For runs, sweeps, or any folders that hold some."""
    return checked(grouped(find_runs([folder, *more])))


def grouped(runs: list[Run]) -> list[Group]:
    by_settings: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_settings[json.dumps(without_nulls(_settings(run, runs)), sort_keys=True)].append(run)
    parts = [
        (dict(sorted(_settings(alike[0], runs).items())) | distinguishing, members)
        for alike in by_settings.values()
        for distinguishing, members in _told_apart(alike)
    ]
    labels = _labels([members[0] for _, members in parts], [settings for settings, _ in parts])
    return [Group(own, members) for own, (_, members) in zip(labels, parts, strict=True)]


def checked(groups: list[Group]) -> list[Group]:
    """The same groups, after any warnings of repeated seeds, uneven folds or changed code."""
    for group in groups:
        check_repeats(group.name, group.runs)
    check_code([run for group in groups for run in group.runs])
    return groups


def recorded_direction(groups: Sequence[Group], metric: str) -> str | None:
    """Whether "min" or "max" is better, as the runs recorded it or as their task declares it."""
    runs = [run for group in groups for run in group.runs]
    for run in runs:
        settings = run.status.settings
        # The mode of val/NAME also holds for test/NAME.
        is_monitored = re.sub("^test", "val", metric) == settings.get("monitor")
        chosen = settings.get("monitor_mode") if is_monitored else None
        if found := chosen or run.detail(metric, "direction"):
            return str(found)
    task = str(runs[0].status.settings.get("task._target_"))
    declared = None
    if task.startswith("seqlab.tasks."):  # a report imports no code that a run's folder names
        with suppress(ImportError, AttributeError):
            declared = pkgutil.resolve_name(task).directions
    return direction_of(metric, declared=declared)


def choose_metrics(groups: Sequence[Group], patterns: Sequence[str] = ()) -> list[str]:
    """Those that match a pattern; by default, all scores but those for single labels."""
    runs = [run for group in groups for run in group.runs]
    scores = list(dict.fromkeys(name for run in runs for name in run.metrics))
    names = list(dict.fromkeys([*scores, *(name for run in runs for name in run.figures)]))
    chosen = [] if patterns else [name for name in scores if name.count("/") <= 1]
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


def _settings(run: Run, runs: list[Run]) -> dict[str, Any]:
    # A job that failed before it had read its data belongs with the others of its settings.
    alike = (x.status for x in runs if x.status.data and _plain(x.status) == _plain(run.status))
    status = run.status if run.status.data else next(alike, run.status)
    data = {f"{name} data": digest[:8] for name, digest in _digests_of_data(status).items()}
    inputs = {f"{key} content": x[:8] for key, x in status.inputs.items() if key in _plain(status)}
    return _plain(run.status) | data | inputs


def _digests_of_data(status: Status) -> dict[str, str]:
    """A fold, or a part that is drawn under data.seed=${seed}, is known by the whole."""
    digests = {name: x.get("part_of", x["sha256"]) for name, x in status.data.items()}
    if "data.seed" not in status.follow_seed:
        return digests
    if not (status.drawn_from or records_sources(status.format_version)):
        return {name: x for name, x in digests.items() if name not in ("train", "validation")}
    return digests | status.drawn_from


def _plain(status: Status) -> dict[str, Any]:
    return {key: x for key, x in status.settings.items() if key not in _incidental(status)}


def _incidental(status: Status) -> tuple[str, ...]:
    """An evaluation that records how its model was trained is known by that, not by the path."""
    knows_its_model = any(key.startswith(f"{TRAINED}.") for key in status.settings)
    repeats = *INCIDENTAL, *status.follow_seed
    return (*repeats, "ckpt_path") if knows_its_model else repeats


def _told_apart(runs: list[Run]) -> list[tuple[dict[str, str], list[Run]]]:
    """Runs of other code or files are another system. So is a run's other checkpoint."""
    parts: list[tuple[dict[str, str], list[Run]]] = []
    for run in runs:
        file = Path(run.status.settings.get("ckpt_path") or "").name
        label = {"checkpoint": file} if file and repeats_a_seed(runs) else {}
        alike = (x for own, x in parts if own == label and all(map(run.is_repeated_by, x)))
        if members := next(alike, None):
            members.append(run)
        else:
            parts.append((label, [run]))
    if len({str(label) for label, _ in parts}) == len(parts):
        return parts
    return [(label | _versions(members, runs), members) for label, members in parts]


def _versions(members: list[Run], runs: list[Run]) -> dict[str, str]:
    """Short digests of the code and of the files that `members` had, if `runs` differ in those."""
    entries = [line.path for line in disagreements(run.files_read for run in runs)]
    read = {x: run.files_read[x].digest for run in members for x in entries if x in run.files_read}
    digest = hashlib.sha256(json.dumps(read, sort_keys=True).encode()).hexdigest()[:8]
    return {"code": _name_of_code(members[0], runs)} | ({"files": digest} if entries else {})


def _name_of_code(run: Run, runs: list[Run]) -> str:
    """As in 3f2a1bc+edits@2026-05-04: the commit, and the day on which this code first ran.

    If that leaves two versions with one name, each gets a digest of its code as well.
    """
    alike = [other for other in runs if run.has_the_code_of(other)]
    first = min(alike, key=lambda other: other.provenance.get("started", ""))
    name = _commit_and_day(first)
    if name and not any(_commit_and_day(other) == name for other in runs if other not in alike):
        return name
    digests = {module: x["digest"] for module, x in read_code(first.folder).items()}
    digest = hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()[:8]
    return f"{name}/{digest}".lstrip("/")


def _commit_and_day(run: Run) -> str:
    git, day = run.provenance.get("git") or {}, run.provenance.get("started", "")[:10]
    commit = short_commit(git.get("commit"), git.get("dirty", False))
    return "@".join(filter(None, [commit, day]))


def _typed(status: Status) -> dict[str, str]:
    return dict(x.lstrip("+").partition("=")[::2] for x in status.overrides)


def _labels(firsts: list[Run], settings: list[dict[str, Any]]) -> list[dict[str, str]]:
    """The overrides that differ, then as few further settings as tell all groups apart."""
    typed = [
        {key: x for key, x in _typed(run.status).items() if key not in _incidental(run.status)}
        for run in firsts
    ]
    values = [
        {key: _text(x) for key, x in (overrides | own).items()}
        for overrides, own in zip(typed, settings, strict=True)
    ]

    def kinds(keys: list[str]) -> int:
        return len({tuple(own.get(key) for key in keys) for own in values})

    named = dict.fromkeys(key for overrides in typed for key in overrides)
    keys = [key for key in named if kinds([key]) > 1]
    others = list(dict.fromkeys(key for own in settings for key in own))
    while kinds(keys) < kinds(keys + others):
        keys.append(max(others, key=lambda key: kinds([*keys, key])))
    return [{key: own.get(key, "") for key in keys} for own in values]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

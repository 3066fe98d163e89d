"""For --errors: each group's worst predictions, and the rows on which two groups disagree."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqlab.errors import InputError
from seqlab.reports.rows import by_rows
from seqlab.reports.stored_metrics import Record, fault_measure
from seqlab.reports.summary import Group, recorded_direction


class Listing(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[Any]]


class _System(NamedTuple):
    name: str
    records: list[Record]
    measure: str  # of a row's error
    values: np.ndarray  # for each row
    perfect: float  # the value that a right prediction has

    @property
    def badness(self) -> np.ndarray:
        """Higher is worse, and 0 is right."""
        return abs(self.values - self.perfect)


def listings(
    groups: Sequence[Group], metrics: Sequence[str], count: int, baselines: Sequence[Group] = ()
) -> Iterator[Listing]:
    """On the test sets among `metrics` or, without any, on their other splits."""
    prefixes = list(dict.fromkeys(metric.partition("/")[0] for metric in metrics))
    found = False
    for prefix in [x for x in prefixes if x.startswith("test")] or prefixes:
        systems = {x.name: system for x in groups if (system := _system(x, prefix, metrics))}
        found |= bool(systems)
        yield from (_worst(system, prefix, count) for system in systems.values())
        figure = next(x for x in metrics if x.partition("/")[0] == prefix)
        for alike in by_rows([x for x in groups if x.name in systems], figure):
            first = next((x for x in alike if x in baselines), alike[0])
            for other in (x for x in alike if x is not first):
                yield _disagreements(systems[first.name], systems[other.name], prefix, count)
    if not found:
        raise InputError("--errors needs predictions with references, and these runs wrote none.")


def _system(group: Group, prefix: str, metrics: Sequence[str]) -> _System | None:
    """One run stands for the group: that of the lowest seed, which is no choice by score."""
    runs = sorted(group.scored_on(prefix), key=lambda run: (run.fold or 0, run.status.seed or 0))
    records = runs[0].predictions(prefix) if runs else []
    if not records or not {"prediction", "reference"} <= records[0].keys():
        return None
    figures = (metric.removeprefix(f"{prefix}/") for metric in metrics)
    if own := next((x for x in figures if isinstance(records[0].get(x), float)), None):
        values = np.array([record[own] for record in records])
        is_error = recorded_direction([group], f"{prefix}/{own}") == "min"
        measure, perfect = own, min(0, *values) if is_error else max(1, *values)
    else:
        faults = [*map(fault_measure(records), records)]
        (measure, _, perfect), values = faults[0], np.array([x for _, x, _ in faults], dtype=float)
    name = f"{group.name}, " if group.labels else ""
    return _System(f"{name}seed {runs[0].status.seed}", records, measure, values, perfect)


def _worst(system: _System, prefix: str, count: int) -> Listing:
    wrong = np.flatnonzero(system.badness)
    order = wrong[np.argsort(-system.badness[wrong], kind="stable")][:count]
    title = f"{system.name}: the worst of {len(wrong):,} mistakes in {len(system.records):,} rows"
    columns = ["row", "text", "reference", "prediction"]
    rows = [[*map(system.records[i].get, columns), system.values[i]] for i in order]
    return Listing(f"{title} of {prefix}", [*columns, system.measure], rows)


def _disagreements(one: _System, other: _System, prefix: str, count: int) -> Listing:
    """First the rows on which one is furthest ahead of the other."""
    title, shared = f"A ({one.name}) and B ({other.name})", ["text", "reference"]
    rows_of = [[[*map(x.get, shared)] for x in system.records] for system in (one, other)]
    if rows_of[0] != rows_of[1]:
        return Listing(f"{title} were scored on different rows of {prefix}", [], [])
    guesses = [[x["prediction"] for x in system.records] for system in (one, other)]
    differing = np.flatnonzero([a != b for a, b in zip(*guesses, strict=True)])
    gaps = (other.badness - one.badness)[differing]
    order = differing[np.argsort(-abs(gaps), kind="stable")][:count]
    title += f" disagree on {len(differing):,} rows of {prefix}"
    title += f": A does better on {(gaps > 0).sum():,}, and B on {(gaps < 0).sum():,}"
    rows = [
        [one.records[i].get("row"), *rows_of[0][i], guesses[0][i], guesses[1][i]] for i in order
    ]
    return Listing(title, ["row", *shared, "A", "B"], rows)

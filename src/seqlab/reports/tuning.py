"""Choose settings by their validation score, so that no test score has a say."""

import math
from collections.abc import Sequence
from dataclasses import replace

from seqlab.errors import InputError
from seqlab.reports.runs import Run
from seqlab.reports.summary import Group, checked, grouped, recorded_direction
from seqlab.settings.compare import override_key, within


def best_index(scores: Sequence[float | None], direction: str) -> int | None:
    """The first of the best. A score of None, as a run that diverged has, never wins."""
    valid = {i: x for i, x in enumerate(scores) if x is not None and math.isfinite(x)}
    return (min if direction == "min" else max)(valid, key=valid.__getitem__, default=None)


def tuned_groups(runs: list[Run], keys: Sequence[str]) -> list[Group]:
    """Of the groups that differ in `keys` alone, the one with the best mean of `monitor`."""
    keys, untuned = [override_key(key) for key in keys], grouped(runs)
    for key in keys:
        if len({x.value_of(key) for x in untuned}) < 2:
            raise InputError(f"--tuned {key} is no setting in which these groups of runs differ.")
    ignored = [*keys, *(x for key in keys for x in _linked_to(key, runs))]
    by_folder, chosen = {run.folder: run for run in runs}, []
    for merged in grouped([_without(ignored, run) for run in runs]):
        best = _best_group(merged.name, grouped([by_folder[x.folder] for x in merged.runs]))
        values = {key: best.value_of(key) or "" for key in keys}
        chosen.append(replace(best, labels=merged.labels | values))
    return checked(chosen)


def _best_group(name: str, candidates: list[Group]) -> Group:
    """All are judged on the same seeds. A mean over those that did not fail would flatter one."""
    monitor = str(candidates[0].runs[0].status.settings.get("monitor"))
    complete = [x for x in candidates if x.score(monitor).n == len(x.runs)]
    repeats = [{(run.status.seed, run.fold) for run in x.runs} for x in complete]
    shared = set.intersection(*repeats) if repeats else set()
    # Runs without seed= have each drawn their own, and are alike if they are as many.
    is_unseeded = all(x.status.settings.get("seed") is None for y in complete for x in y.runs)
    if is_unseeded and len(set(map(len, repeats))) == 1:
        shared = set.union(*repeats)
    if repeats and not shared:
        raise InputError(
            f"For {name}, the settings have no seed in common, so --tuned would choose a seed as "
            "much as a setting: run each setting under the same seeds, or name fewer folders."
        )

    def mean_of(group: Group) -> float | None:
        runs = [run for run in group.runs if (run.status.seed, run.fold) in shared]
        return replace(group, runs=runs).score(monitor).mean if group in complete else None

    means = [mean_of(group) for group in candidates]
    direction = recorded_direction(candidates, monitor)
    if direction is None or (index := best_index(means, direction)) is None:
        raise InputError(
            f"For {name}, no setting has a validation score from all its runs: --tuned needs "
            "finished training runs, which record whether a lower or a higher `monitor` is better."
        )
    note = f"For {name}, the best mean {monitor} chose among {len(means)} settings"
    if any(own - shared for own in repeats):
        note += f", on the {len(shared)} of their seeds that all have"
    if None in means:
        note += f", of which {means.count(None)} had a run without a score"
    return replace(candidates[index], note=f"{note}. The result holds for the chosen one alone.")


def _linked_to(key: str, runs: list[Run]) -> list[str]:
    """The settings that have the value of `key` in every run, as `${optimizer.lr}` gives them."""
    settings = [run.status.settings for run in runs if key in run.status.settings]
    names = {name for own in settings for name in own}
    varied = (x for x in names if len({str(own[x]) for own in settings if x in own}) > 1)
    return [x for x in varied if all(own.get(x, own[key]) == own[key] for own in settings)]


def _without(keys: Sequence[str], run: Run) -> Run:
    settings = {key: x for key, x in run.status.settings.items() if not within(key, *keys)}
    overrides = [x for x in run.status.overrides if not within(override_key(x), *keys)]
    return replace(run, status=replace(run.status, settings=settings, overrides=overrides))

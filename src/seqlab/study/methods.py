"""The methods paragraph of a study's report: how it tuned and tested, on what, and at what cost."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from seqlab.reports.comparison import OTHER_ROWS, SEEDS
from seqlab.reports.runs import Run
from seqlab.reports.significance import LEVEL
from seqlab.settings.rules import MAY_BE_ON_THE_HUB
from seqlab.study.plan import AVERAGE, Plan, Search, Searches, cell_name
from seqlab.study.ranges import as_typed, in_words
from seqlab.study.table import StudyTable


def methods_paragraph(table: StudyTable, searches: Searches, tested_plans: int) -> str:
    plan, (baseline, *others) = table.plan, table.plan.methods
    finals = [run for group in table.groups for run in group.runs]
    trials = [run for search in searches.values() for run in search.runs]
    count = "one search" if plan.searches else f"{plan.seeds} independent searches"
    where = " in each condition" if table.has_conditions else ""
    text = [
        f"We compared {', '.join(others)} with the baseline {baseline}.",
        *_data(table),
        *_hub_models(finals),
        f"Each method had {count} of {trials_in_a_search(searches)} trials{where}, at the same "
        "quasi-random points of a scrambled Halton sequence. Trials were scored on the "
        "validation split alone.",
        *(_how_tuned(plan, *cell, search) for cell, search in searches.items()),
    ]
    if plan.searches:
        text.append(f"The chosen settings were trained again under {plan.seeds} fresh seeds.")
        text.append("The result holds for these settings alone.")
    else:
        text.append("The winner of each search was trained again under a fresh seed.")
    text += _how_tested(table)
    if tested_plans > 1:
        text.append(f"Altogether, {tested_plans} versions of this plan reached the test split.")
    return " ".join([*text, _compute(trials, finals)])


def trials_in_a_search(searches: Searches) -> str:
    """Fewer than the plan asks for, where the tuned settings have fewer combinations."""
    sizes = [len(own) for search in searches.values() for own in search.scores]
    return str(max(sizes)) if len(set(sizes)) == 1 else f"{min(sizes)} to {max(sizes)}"


def _data(table: StudyTable) -> Iterator[str]:
    """Conditions with the same data share a sentence."""
    users: dict[str, dict[str, None]] = {}
    for name, methods in table.finals.items():
        for runs in methods.values():
            users.setdefault(_data_of(runs[0]), {})[name] = None
    for data, names in users.items():
        where = f" for {', '.join(names)}" if len(users) > 1 and table.has_conditions else ""
        yield f"The data{where} was {data}."


def _data_of(run: Run) -> str:
    settings = run.status.settings
    if (name := settings.get("data.name")) and not settings.get("data.path"):
        revision = settings.get("data.revision") or "not pinned"
        source = " ".join(
            filter(None, [name, settings.get("data.subset"), f"(revision {revision})"])
        )
    elif path := settings.get("data.train") or settings.get("data.path"):
        source = "/".join(PurePath(str(path)).parts[-2:])  # without the user's home folder
    else:
        source = str(settings.get("data._target_") or settings["model._target_"]).rpartition(".")[2]
    splits = run.status.data or run.scored_rows
    sizes = [f"{found['rows']:,} in {split}" for split, found in splits.items()]
    return f"{source}, with these numbers of rows: {', '.join(sizes)}" if sizes else source


def _hub_models(finals: list[Run]) -> Iterator[str]:
    """A run knows a hub model by its commit, and a local file by a longer digest."""
    commits = {
        run.status.settings[key]: run.status.inputs[key]
        for run in finals
        for key in MAY_BE_ON_THE_HUB
        if re.fullmatch("[0-9a-f]{40}", run.status.inputs.get(key, ""))
    }
    for name, commit in commits.items():
        yield f"We used {name} at revision {commit}."


def _how_tuned(plan: Plan, condition: str, method: str, search: Search) -> str:
    winners = search.finals[: len(search.scores)]
    settings = (
        f"{key.lstrip('+')} ({in_words(space)}; chosen: "
        f"{', '.join(as_typed(winner.values[key]) for winner in winners)})"
        for key, space in plan.spaces(method).items()
    )
    name = cell_name(condition, method)
    text = f"For {name}, we tuned {' and '.join(settings)} by {search.monitor}."
    diverged = sum(own.count(None) for own in search.scores)
    return f"{text} Of its trials, {diverged} diverged." if diverged else text


def _how_tested(table: StudyTable) -> Iterator[str]:
    grid, plan = table.grid, table.plan
    tests = dict.fromkeys(test for column in grid.columns.values() for test in column.tests)
    yield f"These runs were scored once on the test split, by {table.what_is_shown()}."
    yield f"The test of significance was two-sided, at the level {LEVEL}: {' or '.join(tests)}."
    if {SEEDS, OTHER_ROWS} & tests.keys():
        yield "Where the test rows were not resampled, the result holds for these rows."
    if (count := len(grid.pairs) * len(grid.columns)) > 1:
        within = " within single conditions" if table.has_conditions else ""
        yield f"Holm's method corrected for the {count} comparisons{within}."
    if AVERAGE in grid.weights:
        yield (
            "The average gives each condition the same weight, and was tested apart from them: we "
            "averaged each seed's scores, and resampled the rows within each condition. Its "
            "verdict holds for these conditions, and not for others like them."
        )
    if setting := plan.along_name:
        yield (
            f"The trend is the least-squares slope of the gain over {setting}, tested in "
            "the same way. A ratio interpolates linearly between two sizes, on a logarithmic "
            "scale, and its interval holds the sizes at which the test finds no difference."
        )
    if plan.margin:
        yield f"Methods count as equal if the 95% interval lies within ±{plan.margin:g}."


def _compute(trials: list[Run], finals: list[Run]) -> str:
    runs = trials + finals
    seconds = sum(run.status.seconds * run.cost.get("devices", 1) for run in runs)
    text = f"In all, the {len(trials)} distinct trials and {len(finals)} final runs took "
    text += f"{duration(seconds)} of one device"
    if devices := dict.fromkeys(run.cost["device"] for run in runs if run.cost):
        text += f" ({'; '.join(devices)})"
    counted = [run.cost for run in runs if run.status.state == "finished"]
    for unit in "tokens", "examples":
        if all(unit in cost for cost in counted):
            return f"{text}, and trained on {sum(cost[unit] for cost in counted):,} {unit}."
    return f"{text}."


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"

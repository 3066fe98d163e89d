"""A whole study: check its plan, run the trials and then the final runs, and report."""

from itertools import chain
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from rich.console import Console

from seqlab.cli.composing.quoting import quote_text
from seqlab.cli.main import JobRunner
from seqlab.cli.report import show_table
from seqlab.cli.study.checks import Recipe, check_rows_are_unchanged, checked_recipe
from seqlab.cli.study.job_lists import Overrides, Sweeps
from seqlab.errors import DIVERGED, InputError
from seqlab.outputs.files import locked
from seqlab.outputs.terminal import printable
from seqlab.reports.runs import Run
from seqlab.study import figures, records
from seqlab.study.alike import check_alike
from seqlab.study.folder import sweep_folder
from seqlab.study.plan import Plan, Setup, parse_plan
from seqlab.study.results import Results, Search


def run(plan: Plan, runner: JobRunner, dry_run: bool) -> None:
    folder = Path(plan.output).expanduser().resolve()
    plan = records.for_its_folder(plan, folder)
    recipes = {name: checked_recipe(plan, name, runner.job) for name in plan.methods}
    trials = sum(len(search) for name in recipes for search in plan.trials_of(name))
    total = trials + plan.seeds * len(recipes)
    print(f"The study has {total} jobs: {trials} trials and {total - trials} final runs.")
    if not dry_run:
        with locked(folder / ".study.lock", "another study in this folder to end"):
            _report(_tune_and_test(plan, folder, recipes, Sweeps(runner, total)), folder)


def read_plan(path: Path, overrides: list[str]) -> Plan:
    """OmegaConf reads 1e-4 as a number and refuses a key that occurs twice. PyYAML does neither."""
    with path.expanduser().open("rb") as file:  # from bytes, YAML finds the encoding itself
        content: Any = OmegaConf.to_container(OmegaConf.load(file))
    if not isinstance(content, dict):
        raise InputError(f"{path} is no study: it needs the keys output, methods, tune and metric.")
    if isinstance(common := content.get("common") or [], list):
        content["common"] = common + overrides
    return parse_plan(content, path)


def _tune_and_test(plan: Plan, folder: Path, recipes: dict[str, Recipe], sweeps: Sweeps) -> Results:
    all_runs: list[Run] = []

    def run_jobs(stage: str, method: str, setups: list[Setup]) -> list[Run]:
        shared = [*recipes[method].overrides, f"test={stage == 'final'}"]
        jobs: list[Overrides] = [tuple(quote_text([*x.overrides])) for x in setups]
        found = sweeps.run(sweep_folder(folder, stage, method), shared, jobs)
        all_runs.extend(found.values())
        check_rows_are_unchanged(recipes[method], sweeps.runner.job)
        check_alike(all_runs)
        return [found[job] for job in jobs]

    records.store_plan(folder, plan)
    searches = {}
    for name, recipe in recipes.items():
        trials, monitor = plan.trials_of(name), recipe.monitor
        runs = run_jobs("trials", name, [*chain(*trials)])
        flat = (_trial_score(run, monitor) for run in runs)
        scores = [[next(flat) for _ in search] for search in trials]
        chosen = plan.finals_of(name, scores, recipe.monitor_direction)
        searches[name] = Search(runs, monitor, recipe.monitor_direction, scores, chosen)

    tested_plans = records.record_test(folder, plan, searches)
    finals = {name: run_jobs("final", name, search.finals) for name, search in searches.items()}
    for final in chain(*finals.values()):
        _check_final(final, plan.test_metric)
    direction = next(iter(recipes.values())).metric_direction
    return Results(plan, direction, searches, finals, tested_plans)


def _report(results: Results, folder: Path) -> None:
    results.write(folder)
    figures.draw(results, folder)

    console = Console(markup=False, emoji=False, highlight=False)
    show_table(console, results.groups, [results.metric], results.comparison, None)
    for line in *results.findings, f"The report is in {folder / 'report.md'}":
        console.print(printable(line), soft_wrap=True)


def _trial_score(run: Run, monitor: str) -> float | None:
    """None if it diverged. Any other failure would leave its method with less tuning."""
    if (error := run.status.error) and not error.startswith(DIVERGED):
        raise InputError(f"The trial in {run.folder} failed, so nothing was tested: {error}")
    return _score(run, monitor)


def _check_final(run: Run, metric: str) -> None:
    if _score(run, metric) is None:
        raise InputError(
            f"The final run in {run.folder} has no {metric}, and a mean over the other seeds would "
            f"flatter its method. {run.status.error or 'The score is not finite.'}"
        )


def _score(run: Run, name: str) -> float | None:
    if run.status.state == "finished" and name not in run.metrics:
        raise InputError(
            f"The run in {run.folder} has no {name}, only {', '.join(run.metrics)}: change metric "
            "or monitor=."
        )
    return run.metrics.get(name)

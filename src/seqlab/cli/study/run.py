"""A whole study: check its plan, run the trials and then the final runs, and report."""

from contextlib import closing
from dataclasses import replace
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from rich.console import Console
from yaml.reader import Reader

from seqlab.cli.composing.quoting import quote_text
from seqlab.cli.main import JobRunner
from seqlab.cli.report import show_study
from seqlab.cli.study.checks import Recipe, check_rows_are_unchanged, checked_recipe
from seqlab.cli.study.dry_run import survey
from seqlab.cli.study.job_lists import JobList, run_lists, warnings_of
from seqlab.cli.study.progress import Progress
from seqlab.errors import DIVERGED, InputError
from seqlab.outputs.files import locked
from seqlab.outputs.terminal import printable
from seqlab.reports.runs import Run
from seqlab.study import records
from seqlab.study.alike import check_alike
from seqlab.study.folder import LOG, sweep_folder
from seqlab.study.grid import check_can_be_averaged
from seqlab.study.plan import Plan, Search, Searches, Setup, parse_plan
from seqlab.study.results import Results

Cell = tuple[str, str]  # a condition's name, and a method's


def run(file: Path, overrides: list[str], runner: JobRunner, dry_run: bool) -> None:
    plan, source = read_plan(file, overrides)
    folder = Path(plan.output).expanduser().resolve()
    study = Study(records.for_its_folder(plan, folder), folder, runner)
    trials = sum(len(own) for _, method in study.recipes for own in study.plan.trials_of(method))
    finals = plan.seeds * len(study.recipes)
    print(f"The study has {trials + finals} jobs: {trials} trials and {finals} final runs.")
    if dry_run:
        for line in survey(study.plan, folder, study.recipes, runner.job):
            print(printable(line))
        return
    with locked(folder / ".study.lock", "another study in this folder to end"):
        records.store_plan(folder, study.plan, source, runner.job)
        with closing(Progress(trials + finals)) as progress:
            results = study.test(study.tune(progress), progress)
        results.write(folder)

    console = Console(markup=False, emoji=False, highlight=False)
    show_study(console, results.table, None)
    where = f"The report is in {folder / 'report.md'}"
    for line in *warnings_of(study.runs), *results.findings, where:
        console.print(printable(line), soft_wrap=True)


def read_plan(path: Path, overrides: list[str]) -> tuple[Plan, str]:
    """With the file's text."""
    content, text = read_file(path, "output, methods, tune and metric")
    for output in (x for x in overrides if x.startswith("output=")):
        content["output"] = output.removeprefix("output=")
    if isinstance(common := content.get("common") or [], list):
        content["common"] = common + [x for x in overrides if not x.startswith("output=")]
    return parse_plan(content, path), text


def read_file(path: Path, keys: str) -> tuple[dict[str, Any], str]:
    """Its content and its text. `keys` are those that it needs, for the message.

    OmegaConf reads 1e-4 as a number and refuses a key that occurs twice. PyYAML does neither.
    """
    raw = path.expanduser().read_bytes()
    content: Any = OmegaConf.to_container(OmegaConf.load(BytesIO(raw)))
    if not isinstance(content, dict):
        raise InputError(f"{path} is a list, and it needs the keys {keys}.")
    text = raw.decode(str(Reader(raw).encoding))  # YAML has found the encoding
    return content, text.removeprefix("\ufeff").replace("\r\n", "\n")


class Study:
    def __init__(self, plan: Plan, folder: Path, runner: JobRunner) -> None:
        """Checks all that can be checked before a job runs."""
        self.plan, self.folder, self.runner = plan, folder, runner
        self.recipes: dict[Cell, Recipe] = {
            (condition.name, method): checked_recipe(plan, condition, method, runner.job)
            for condition in plan.conditions
            for method in plan.methods
        }
        baseline = next(iter(plan.methods))
        self.directions = [self.recipes[x.name, baseline].metric_direction for x in plan.conditions]
        if plan.average:
            check_can_be_averaged(plan.conditions, self.directions)
        self.runs: list[Run] = []

    def tune(self, progress: Progress) -> Searches:
        trials = {cell: self.plan.trials_of(cell[1]) for cell in self.recipes}
        runs = self._run("trials", {cell: [*chain(*trials[cell])] for cell in trials}, progress)
        searches = {}
        for cell, recipe in self.recipes.items():
            monitor, direction = recipe.monitor, recipe.monitor_direction
            found = (_trial_score(run, monitor) for run in runs[cell])
            scores = [[next(found) for _ in search] for search in trials[cell]]
            chosen = self.plan.finals_of(cell[1], scores, direction, cell[0])
            searches[cell] = Search(runs[cell], monitor, direction, scores, chosen)
        return searches

    def test(self, searches: Searches, progress: Progress) -> Results:
        plan = self.plan
        if plan.average:  # before the test split is touched
            self._check_scales(searches)
        tested_plans = records.record_test(self.folder, plan, searches)
        runs = self._run("final", {cell: searches[cell].finals for cell in searches}, progress)
        finals = {
            x.name: {name: runs[x.name, name] for name in plan.methods} for x in plan.conditions
        }
        for condition in plan.conditions:
            for final in chain(*finals[condition.name].values()):
                _check_final(final, condition.test_metric)
        return Results(plan, self.directions, searches, finals, tested_plans)

    def _check_scales(self, searches: Searches) -> None:
        """By each method's best validation score: a poor trial may have a loss of any size."""
        scores = []
        for condition, direction in zip(self.plan.conditions, self.directions, strict=True):
            best, own = max if direction == "max" else min, []
            for method in self.plan.methods:
                runs = searches[condition.name, method].runs
                found = [run.metrics.get(condition.validation_metric) for run in runs]
                if known := [score for score in found if score is not None]:
                    own.append(best(known))
            scores.append(own)
        if all(scores):
            check_can_be_averaged(self.plan.conditions, self.directions, scores)

    def _run(
        self, stage: str, setups: dict[Cell, list[Setup]], progress: Progress
    ) -> dict[Cell, list[Run]]:
        is_final, lists = stage == "final", []
        for cell, recipe in self.recipes.items():
            shared = [*recipe.overrides, f"test={is_final}"]
            jobs = [tuple(quote_text([*setup.overrides])) for setup in setups[cell]]
            folder = sweep_folder(self.folder, stage, *cell)
            lists.append(JobList(folder, shared, jobs, recipe.launcher))
        keeps_weights = is_final or self.plan.keep_trial_weights
        job = replace(self.runner.job, log=self.folder / LOG, keeps_weights=keeps_weights)
        found = run_lists(lists, replace(self.runner, job=job), self.folder / stage, progress)

        runs = dict(zip(self.recipes, found, strict=True))
        for cell, own in runs.items():
            check_rows_are_unchanged(self.recipes[cell], own, job)
            self.runs += {run.folder: run for run in own}.values()
        check_alike(self.runs)
        return runs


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

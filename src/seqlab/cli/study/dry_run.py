"""seqlab-study --dry-run: which jobs are done, and what the others will take."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from statistics import fmean

from seqlab.cli.composing.quoting import quote_text
from seqlab.cli.main import choose_builder
from seqlab.cli.study.checks import Recipe, reads_the_rows_of
from seqlab.errors import DIVERGED
from seqlab.outputs.files import files_below
from seqlab.reports.runs import Run
from seqlab.runs import train
from seqlab.runs.folder import difference_from, runs_beside
from seqlab.runs.job import Job
from seqlab.runs.status import Status
from seqlab.settings.compare import flatten, portable, within
from seqlab.settings.redaction import redact, redact_text
from seqlab.study.folder import sweep_folder
from seqlab.study.methods import duration
from seqlab.study.plan import Plan, Setup, cell_name


@dataclass
class Tally:
    """Of the trials, or the final runs, of one method in one condition."""

    total: int
    done: list[Run] = field(default_factory=list)
    stale: Counter[str] = field(default_factory=Counter)  # by what has changed
    finished: list[Run] = field(default_factory=list)  # all in the folder, for the estimates

    def __str__(self) -> str:
        text = f"{len(self.done)} of {self.total} done"
        for reason, count in self.stale.items():
            text += f", {count} stale ({reason})"
        return text


def survey(
    plan: Plan, folder: Path, recipes: dict[tuple[str, str], Recipe], job: Job
) -> Iterator[str]:
    tallies = []
    for (condition, method), recipe in recipes.items():
        searches, places = plan.trials_of(method), (condition, method)
        setups = [*chain(*searches)]
        trials = _tally(sweep_folder(folder, "trials", *places), setups, len(setups), recipe, job)
        winners = []  # which are not known before all trials are done
        if len(trials.done) == trials.total:
            found = (run.metrics.get(recipe.monitor) for run in trials.done)
            scores = [[next(found) for _ in search] for search in searches]
            winners = plan.finals_of(method, scores, recipe.monitor_direction)
        finals = _tally(sweep_folder(folder, "final", *places), winners, plan.seeds, recipe, job)
        tallies.append((trials, finals))
        name = cell_name(condition, method)
        yield f"{name}: trials: {trials}; final runs: {finals}."
    yield _estimate(tallies, plan.keep_trial_weights)


def _tally(folder: Path, setups: list[Setup], total: int, recipe: Recipe, job: Job) -> Tally:
    runs = [Run(*found) for found in runs_beside(folder / "0").items()]
    tally = Tally(total, finished=[run for run in runs if run.status.state == "finished"])
    ended = tally.finished + [x for x in runs if (x.status.error or "").startswith(DIVERGED)]
    if not ended:
        return tally
    builder, settings = choose_builder(recipe.config)(job), flatten(portable(recipe.config))
    code, inputs = builder.code(train.__name__, recipe.config), builder.input_digests(settings)

    def difference(run: Run) -> str | None:
        """As the job would find it, without composing the job's own config."""
        found = run.status
        own = {key: x for key, x in found.settings.items() if within(key, *recipe.varying)}
        shared = {key: x for key, x in settings.items() if not within(key, *recipe.varying)}
        rows = recipe.rows if reads_the_rows_of(recipe, found) else found.data
        digests = {key: inputs[key] for key in inputs if key in shared}
        wanted = Status(redact(shared) | own, rows, inputs=digests)
        return difference_from(run.folder, found, wanted, code, job)

    for setup in setups:
        typed = [redact_text(x) for x in quote_text([*setup.overrides])]
        earlier = [run for run in ended if run.status.overrides[-len(typed) :] == typed]
        reasons = [difference(run) for run in earlier]
        if None in reasons:
            tally.done.append(earlier[reasons.index(None)])
        elif reasons:
            tally.stale[str(reasons[-1])] += 1
    return tally


def _estimate(tallies: list[tuple[Tally, Tally]], keeps_trial_weights: bool) -> str:
    """A method that has not run in a condition is taken to cost what the others do on average."""
    every = [run for pair in tallies for tally in pair for run in tally.finished]
    seconds = megabytes = count = 0.0
    for trials, finals in tallies:
        like = trials.finished + finals.finished or every
        left = [tally.total - len(tally.done) for tally in (trials, finals)]
        count += sum(left)
        if like:
            with_weights = sum(left) if keeps_trial_weights else left[1]
            seconds += sum(left) * fmean(run.status.seconds for run in like)
            megabytes += sum(left) * fmean(map(_megabytes_without_weights, like))
            megabytes += with_weights * fmean(run.cost.get("checkpoints_mb", 0) for run in like)
    if not count:
        return "No job is left to run."
    if not every:
        return "No job has run yet, so there is no estimate of time or disk."
    return (
        f"The {count:.0f} jobs that are left will take about {duration(seconds)} one after "
        f"another, and {megabytes:,.0f} MB of disk."
    )


def _megabytes_without_weights(run: Run) -> float:
    files = (path for path in files_below(run.folder) if path.is_file() and path.suffix != ".ckpt")
    return sum(path.stat().st_size for path in files) / 10**6

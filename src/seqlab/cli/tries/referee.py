"""One try: recognise it, run it as the rule asks, and write its verdict into the ledger."""

import hashlib
import json
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from seqlab.cli.main import JobRunner, choose_builder
from seqlab.cli.messages import explain
from seqlab.cli.study.checks import Recipe, recipe_of
from seqlab.cli.study.job_lists import JobList, Overrides, run_lists
from seqlab.cli.study.progress import Progress
from seqlab.errors import InputError, brief
from seqlab.outputs.files import read_json, write_text
from seqlab.reports.runs import Run
from seqlab.runs import train
from seqlab.runs.files_read import changed_since
from seqlab.runs.job import Scoring
from seqlab.runs.provenance import state_of_project
from seqlab.runs.status import edits_since
from seqlab.settings.code import listed
from seqlab.settings.compare import flatten, is_for_hydra, portable
from seqlab.settings.redaction import redact, redact_text
from seqlab.study.alike import changed_during_the_study, check_alike
from seqlab.tries import rule, sources, validation
from seqlab.tries.campaign import Campaign
from seqlab.tries.ledger import DIFF, LOG, SEEDS_OF_A_TRY, VERSION, Ledger, Try, folder_of


class Failure(Exception):
    """A try that cannot be scored. The message is the reason for discarding it."""


class Referee:
    def __init__(self, campaign: Campaign, folder: Path, runner: JobRunner) -> None:
        self.campaign, self.folder, self.runner = campaign, folder, runner
        self.ledger = Ledger.read(folder)
        self.runs: list[Run] = []

    def judge(self, note: str) -> tuple[Try, bool]:
        """Returns the try, and whether its verdict was a stored one."""
        try:
            self.recipe = self._checked_recipe()
        except Failure as failure:  # its code does not even import
            entry = self._entry(_digest([str(failure), self.campaign.settings]), note)
            return (entry, True) if entry.verdict else (self._discard(entry, failure), False)
        entry = self._entry(self._key(), note)
        if entry.verdict:
            return self._with_present_verdict(entry), True

        version = self._version()
        self._start(entry, version)
        try:
            with closing(Progress(0, f"Try {entry.number}", leaves_line=False)) as self.progress:
                self._decide(entry)
        except Failure as failure:
            return self._discard(entry, failure), False
        except validation.Refusal as refusal:
            # It gets no verdict, since the same code may be tried again with the right files.
            entry.reason = str(refusal)
            self.ledger.write(self.folder)
            raise
        if entry.incumbent_scores:
            write_text(folder_of(self.folder, entry.number) / VERSION, json.dumps(version))
        self.ledger.write(self.folder)
        return entry, False

    # Before any run

    def _checked_recipe(self) -> Recipe:
        """A mistyped setting is an error. An exception in the user's code fails the try."""
        condition, ledger = self.campaign.condition, self.ledger
        try:
            recipe = recipe_of(self.campaign.overrides, condition, self.runner.job)
        except Exception as error:
            if explain(error) or not ledger.incumbents:
                raise
            raise Failure(f"It crashed: {type(error).__name__}: {brief(error)}.") from error
        wanted = condition.validation_metric, recipe.metric_direction
        if ledger.incumbents and wanted != (ledger.metric, ledger.direction):
            raise validation.refusal(f"The metric, which was {ledger.metric} ({ledger.direction}),")
        ledger.metric, ledger.direction = wanted
        validation.check_splits(ledger, recipe.rows)
        return recipe

    def _key(self) -> str:
        """Comments, the launcher and the loggers do not make another try."""
        config = self.recipe.config
        builder = choose_builder(config)(self.runner.job)
        self.code = builder.code(train.__name__, config)
        settings = validation.deciding(redact(flatten(portable(config))))
        own = {name: x["digest"] for name, x in self.code.items() if "file" in x}
        rows = validation.without_tests(self.recipe.rows)
        return _digest([own, settings, rows, builder.input_digests(settings)])

    def _entry(self, key: str, note: str) -> Try:
        """The earlier try of this key that has read the files as they are now, or a new one."""
        launch = self.runner.job.launch
        for entry in self.ledger.tries if self.ledger.incumbents else []:
            runs = (folder_of(self.folder, entry.number) / name for name in entry.runs[:1])
            if entry.key == key and not any(changed_since(run, launch) for run in runs):
                return entry
        if not self.ledger.incumbents:  # the first call has failed, or was killed
            self.ledger.tries.clear()
        git = state_of_project(self.runner.job)[0] or {}
        return Try(
            number=len(self.ledger.tries),
            key=key,
            note=redact_text(note),
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            commit=git.get("commit"),
            has_edits=git.get("dirty", False),
            settings=[redact_text(x) for x in self.campaign.settings if not is_for_hydra(x)],
        )

    def _with_present_verdict(self, entry: Try) -> Try:
        """A stored "keep" no longer holds once a later try has replaced it."""
        if entry not in self.ledger.incumbents[:-1]:
            return entry
        reason = f"It was the incumbent, and try {self.ledger.incumbents[-1].number} is now."
        return entry.model_copy(update={"verdict": "discard", "reason": reason, "gain": None})

    def _version(self) -> dict[str, object]:
        """All that it takes to run this try again after the working tree has changed."""
        job = self.runner.job
        modules = {name: x["file"] for name, x in self.code.items() if "file" in x}
        configs = [file for folder in job.config_folders for file in folder.rglob("*.yaml")]
        return {
            "overrides": [redact_text(x) for x in self.recipe.overrides if not is_for_hydra(x)],
            "working_dir": str(Path.cwd()),
            "config_folders": [*map(str, job.config_folders)],
            "modules": modules,
            "sources": sources.read_sources([*map(Path, modules.values()), *configs]),
        }

    def _start(self, entry: Try, version: dict[str, object] | None = None) -> None:
        """From here on the try has its number, and so its seeds, also after a kill."""
        if any(self.folder.glob("final/*/*/metrics.json")):
            raise InputError(f"The campaign in {self.folder} has been tested: name a new output.")
        if self.ledger.incumbents:
            entry.against = self.ledger.incumbents[-1].number
            if version:
                earlier = read_json(folder_of(self.folder, entry.against) / VERSION)
                diff = sources.diff(sources.with_settings(earlier), sources.with_settings(version))
                write_text(folder_of(self.folder, entry.number) / DIFF, diff)
        if entry.number == len(self.ledger.tries):
            self.ledger.tries.append(entry)
        self.ledger.write(self.folder)

    # The runs

    def _decide(self, entry: Try) -> None:
        ledger, sign = self.ledger, self.ledger.sign
        entry.scores = []

        def run(count: int) -> list[float]:
            entry.scores += self._scores(entry, count)
            return [sign * score for score in entry.scores[-count:]]

        if ledger.incumbents:
            earlier = [[sign * x for x in own.incumbent_scores] for own in ledger.incumbents]
            verdict, reason, gain = rule.judge(run, earlier, self.campaign.margin)
        else:
            verdict, reason, gain = "baseline", "It is the first incumbent.", None
            self._scores(entry, 2)  # most faults show here, at a fifth of the cost
        if verdict in ("keep", "baseline"):
            self._scores(entry, len(entry.scores) + rule.INCUMBENT_RUNS - len(self.runs))
            if verdict == "baseline":
                ledger.rows, ledger.scoring = validation.shared_by(self.runs)
            own = self.runs[-rule.INCUMBENT_RUNS :]
            entry.incumbent_scores = [self._score(run) for run in own]
        entry.verdict, entry.reason = verdict, reason
        if gain:
            entry.gain, entry.low, entry.high = gain[:3]

    def _scores(self, entry: Try, count: int) -> list[float]:
        """Of the try's next seeds. A run that finished before a kill is not repeated."""
        recipe, ledger, folder = self.recipe, self.ledger, folder_of(self.folder, entry.number)
        first = SEEDS_OF_A_TRY * entry.number + len(self.runs) + 1
        seeds: list[Overrides] = [(f"seed={seed}",) for seed in range(first, first + count)]
        jobs = JobList(folder, [*recipe.overrides, "test=false"], seeds, recipe.launcher)
        scoring = Scoring(ledger.metric, ledger.direction, ledger.scoring)
        job = replace(self.runner.job, log=self.folder / LOG, keeps_weights=False, scoring=scoring)
        self.progress.total += count
        (runs,) = run_lists([jobs], replace(self.runner, job=job), folder, self.progress)

        self.runs += runs
        entry.runs = [run.folder.name for run in self.runs]
        entry.seconds = sum(run.status.seconds for run in self.runs)
        check_alike(self.runs)
        for run in runs:
            if names := edits_since(run.folder, self.code):
                raise changed_during_the_study(f"The code of {listed(names)}")
            validation.check_run(ledger, run)
        scores = [self._score(run) for run in runs]
        if validation.ignore_their_seeds(self.runs):
            raise Failure(
                "Its runs have the same weights and scores under different seeds, so their noise "
                "is unknown: remove the fixed seed from the code."
            )
        return scores

    def _score(self, run: Run) -> float:
        name = self.ledger.metric
        if run.status.error:
            raise Failure(f"The run in {run.folder} failed: {run.status.error}")
        if name not in run.metrics:
            raise Failure(f"The run in {run.folder} has no {name}, only {', '.join(run.metrics)}.")
        if (score := run.metrics[name]) is None:
            raise Failure(f"The run in {run.folder} has diverged: its {name} is not finite.")
        return score

    def _discard(self, entry: Try, failure: Failure) -> Try:
        if not self.ledger.incumbents:
            raise InputError(f"There is no first incumbent. {failure}") from failure
        entry.verdict, entry.reason = "discard", redact_text(str(failure))
        self._start(entry)
        return entry


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]

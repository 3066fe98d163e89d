"""A finished study's table, verdicts and methods paragraph."""

from dataclasses import dataclass
from pathlib import Path

from seqlab.contracts import Direction
from seqlab.outputs.files import write_json, write_text
from seqlab.reports import tables
from seqlab.reports.comparison import OTHER_ROWS, SEEDS
from seqlab.reports.runs import Run
from seqlab.reports.significance import LEVEL
from seqlab.study.folder import RESULTS
from seqlab.study.plan import Plan, Setup
from seqlab.study.ranges import as_typed, in_words
from seqlab.study.verdicts import edge_warnings, judged, sensitivity

FIGURES = {
    "trials.png": "The best validation score against the number of trials",
    "settings.png": "The validation score against each tuned setting",
}
FILES = "report.md", "table.tex", "table.csv", RESULTS, *FIGURES


@dataclass
class Search:
    """All trials of one method, and the final runs that they call for."""

    runs: list[Run]
    monitor: str
    direction: Direction  # of `monitor`
    scores: list[list[float | None]]  # as `Plan.trials_of` has the trials
    finals: list[Setup]


@dataclass
class Results:
    plan: Plan
    direction: Direction  # of the tested metric
    searches: dict[str, Search]
    finals: dict[str, list[Run]]
    tested_plans: int

    def __post_init__(self) -> None:
        plan = self.plan
        table = judged(self.finals, plan.test_metric, self.direction, plan.margin)
        self.groups, self.metric, self.comparison = table
        self.findings = []
        for group in self.groups[1:]:
            found, word = (
                self.comparison.of(group, self.metric),
                self.comparison.verdicts[group.name],
            )
            assert found is not None
            self.findings.append(f"{group.labels['method']}: {word}. {sensitivity(found, plan)}")
        self.findings += [
            f"Warning: {warning}"
            for name, search in self.searches.items()
            for warning in edge_warnings(name, plan.trials_of(name), search.finals)
        ]
        self.findings.append(
            f"Plans in this folder that reached the test split: {self.tested_plans}."
        )

    def write(self, folder: Path) -> None:
        table = self.groups, [self.metric], self.comparison
        caption = tables.latex_text(self.caption())
        latex = [r"\begin{table}", r"\centering", tables.as_latex(*table).strip()]
        latex += [rf"\caption{{{caption}}}", r"\end{table}", ""]
        write_text(folder / "table.tex", "\n".join(latex))
        write_text(folder / "table.csv", tables.as_csv(*table), newline="")
        parts = [
            "# The study",
            tables.markdown_text(self.caption()),
            tables.as_markdown(*table).strip(),
        ]
        parts += ["## Verdicts", "\n".join(f"- {tables.markdown_text(x)}" for x in self.findings)]
        parts += ["## The searches", *(f"![{text}]({file})" for file, text in FIGURES.items())]
        parts += ["## Methods", tables.markdown_text(" ".join(self.methods()))]
        write_text(folder / "report.md", "\n\n".join(parts) + "\n")
        finals = {
            name: [run.folder.relative_to(folder).as_posix() for run in runs]
            for name, runs in self.finals.items()
        }
        question = {"metric": self.metric, "direction": self.direction, "margin": self.plan.margin}
        write_json(folder / RESULTS, question | {"finals": finals})

    @property
    def trials_in_a_search(self) -> str:
        """Fewer than the plan asks for, where the tuned settings have fewer combinations."""
        sizes = [len(own) for search in self.searches.values() for own in search.scores]
        return str(max(sizes)) if len(set(sizes)) == 1 else f"{min(sizes)} to {max(sizes)}"

    def caption(self) -> str:
        plan, trials = self.plan, self.trials_in_a_search
        text = f"Mean and standard deviation of {self.metric} over {plan.seeds} seeds. "
        if plan.searches:
            text += f"All seeds of a method share one search of {trials} trials, so the "
            text += "result holds for the chosen settings alone. "
        else:
            text += f"Each seed has its own search of {trials} trials. "
        return text + f"A star marks a significant difference from the baseline (p below {LEVEL})."

    def methods(self) -> list[str]:
        """The paragraph, sentence by sentence."""
        plan, (baseline, *others) = self.plan, self.plan.methods
        searches = "one search" if plan.searches else f"{plan.seeds} independent searches"
        text = [
            f"We compared {', '.join(others)} with the baseline {baseline}.",
            f"Each method had {searches} of {self.trials_in_a_search} trials, at the same "
            "quasi-random points of a scrambled Halton sequence. Trials were scored on the "
            "validation split alone.",
            *map(self._how_tuned, plan.methods),
        ]
        if plan.searches:
            text.append(f"The chosen settings were trained again under {plan.seeds} fresh seeds.")
            text.append("The result holds for these settings alone.")
        else:
            text.append("The winner of each search was trained again under a fresh seed.")
        tests = " or ".join(dict.fromkeys(self.comparison.methods.values()))
        text.append(f"These runs were scored once on the test split, by {self.metric}.")
        text.append(f"The test of significance was two-sided, at the level {LEVEL}: {tests}.")
        if {SEEDS, OTHER_ROWS} & {*self.comparison.methods.values()}:
            text.append("The test rows were not resampled, so the result holds for these rows.")
        if others[1:]:
            text.append(f"Holm's method corrected for the {len(others)} comparisons.")
        if plan.margin:
            text.append(f"Methods count as equal if the 95% interval lies within ±{plan.margin:g}.")
        if self.tested_plans > 1:
            text.append(
                f"In all, {self.tested_plans} versions of this plan reached the test split."
            )
        return text

    def _how_tuned(self, method: str) -> str:
        search, spaces = self.searches[method], self.plan.spaces(method)
        winners = search.finals[: len(search.scores)]
        settings = (
            f"{key.lstrip('+')} ({in_words(space)}; chosen: "
            f"{', '.join(as_typed(x.values[key]) for x in winners)})"
            for key, space in spaces.items()
        )
        text = f"For {method}, we tuned {' and '.join(settings)} by {search.monitor}."
        if diverged := sum(own.count(None) for own in search.scores):
            text += f" Of its trials, {diverged} diverged."
        runs = search.runs + self.finals[method]
        seconds = sum(run.status.seconds for run in runs)
        took = f"{seconds:.0f} seconds" if seconds < 120 else f"{seconds / 60:.0f} minutes"
        flags = {x: runs[0].status.settings.get(f"trainer.{x}") for x in ("accelerator", "devices")}
        devices = ", ".join(f"{name}: {value}" for name, value in flags.items())
        counts = f"{len(search.runs)} distinct trials and {len(self.finals[method])} final runs"
        return f"{text} Its {counts} took {took} in all ({devices})."

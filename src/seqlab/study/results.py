"""A finished study's files: its table, its verdicts and its report."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from seqlab.contracts import Direction
from seqlab.outputs.files import write_json, write_text
from seqlab.outputs.pictures import save_picture
from seqlab.reports import tables
from seqlab.reports.significance import LEVEL
from seqlab.study import along, figures
from seqlab.study.folder import LOG, RESULTS, SOURCE
from seqlab.study.methods import methods_paragraph, trials_in_a_search
from seqlab.study.plan import AVERAGE, Plan, Searches, cell_name
from seqlab.study.table import Finals, StudyTable
from seqlab.study.verdicts import edge_warnings, sensitivity

FIGURES = {
    "along.png": "The test score along the sizes, with the 95% interval of each mean over seeds",
    "trials.png": "The best validation score against the number of trials",
    "settings.png": "The validation score against each tuned setting",
}
FILES = ["report.md", "table.tex", "table.csv", "pairs.csv", "along.pdf", *FIGURES]
FILES += [RESULTS, SOURCE, LOG, "provenance.json", "git.diff"]


@dataclass
class Results:
    plan: Plan
    directions: list[Direction]  # of each condition's metric
    searches: Searches
    finals: Finals
    tested_plans: int

    def __post_init__(self) -> None:
        self.table = StudyTable(self.plan, self.directions, self.finals)
        self.findings = [*self._verdicts()]
        if setting := self.plan.along_name:
            self.findings += along.findings(self.table.grid, setting)
        for (condition, method), search in self.searches.items():
            name = cell_name(condition, method)
            warnings = edge_warnings(name, self.plan.trials_of(method), search.finals)
            self.findings += [f"Warning: {warning}" for warning in warnings]
        count = self.tested_plans
        self.findings.append(f"Plans in this folder that reached the test split: {count}.")

    def _verdicts(self) -> Iterator[str]:
        grid = self.table.grid
        for pair in grid.pairs:
            who = pair[0] if pair[1] == self.table.baseline else f"{pair[0]} against {pair[1]}"
            if not self.table.has_conditions:
                found, word = grid.findings[pair, ""]
                yield f"{who}: {word}. {sensitivity(found, self.plan)}"
                continue
            if AVERAGE in grid.weights:
                found, word = grid.findings[pair, AVERAGE]
                test = ""
                if found.p is not None:
                    test = (
                        f", 95% interval {found.low:+.3g} to {found.high:+.3g}, p = {found.p:.2g}"
                    )
                yield (
                    f"{who}, on average over these conditions: {word} ({found.diff:+.3g}{test}). "
                    f"{sensitivity(found, self.plan)}"
                )
            by_verdict: dict[str, list[str]] = {}
            for name in grid.columns:
                by_verdict.setdefault(grid.findings[pair, name].verdict, []).append(name)
            parts = (f"{word} in {', '.join(names)}" for word, names in by_verdict.items())
            yield f"{who}, in each condition: {'; '.join(parts)}."

    def caption(self) -> str:
        plan, trials = self.plan, trials_in_a_search(self.searches)
        text = (
            f"Mean and standard deviation of {self.table.what_is_shown()} over {plan.seeds} seeds"
        )
        text += f", by {plan.along_name}. " if plan.along_name else ". "
        if plan.searches:
            text += f"All seeds of a method share one search of {trials} trials, so the "
            text += "result holds for the chosen settings alone. "
        else:
            text += f"Each seed has its own search of {trials} trials. "
        text += f"A star marks a significant difference from the baseline (p below {LEVEL}"
        if self.table.has_conditions:
            return f"{text} after Holm's correction), and bold the best mean of each column."
        return f"{text})."

    def write(self, folder: Path) -> None:
        pictures = self._draw(folder)
        caption = tables.latex_text(self.caption())
        latex = [r"\begin{table}", r"\centering", self.table.as_latex().strip()]
        latex += [rf"\caption{{{caption}}}", r"\end{table}", ""]
        write_text(folder / "table.tex", "\n".join(latex))
        write_text(folder / "table.csv", self.table.as_csv(), newline="")
        if self.plan.compare:
            write_text(folder / "pairs.csv", self.table.pairs_as_csv(), newline="")

        paragraph = methods_paragraph(self.table, self.searches, self.tested_plans)
        parts = ["# The study", tables.markdown_text(self.caption())]
        parts += [self.table.as_markdown().strip()]
        parts += ["## Verdicts", "\n".join(f"- {tables.markdown_text(x)}" for x in self.findings)]
        parts += ["## Figures", *(f"![{FIGURES[file]}]({file})" for file in pictures)]
        parts += ["## Methods", tables.markdown_text(paragraph)]
        write_text(folder / "report.md", "\n\n".join(parts) + "\n")

        finals = {
            condition: {
                method: [run.folder.relative_to(folder).as_posix() for run in runs]
                for method, runs in methods.items()
            }
            for condition, methods in self.finals.items()
        }
        record = {"plan": self.plan.as_stored(), "directions": self.directions, "finals": finals}
        write_json(folder / RESULTS, record)

    def _draw(self, folder: Path) -> list[str]:
        """Returns the names of the pictures for the report."""
        drawn = {}
        if setting := self.plan.along_name:
            drawn["along.png"] = along.figure(self.table.grid, setting)
            save_picture(drawn["along.png"], folder / "along.pdf")
        drawn["trials.png"] = figures.by_trials(self.searches)
        drawn["settings.png"] = figures.by_settings(self.plan, self.searches)
        for name, figure in drawn.items():
            save_picture(figure, folder / name)
        return list(drawn)

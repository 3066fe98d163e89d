"""A study's table in each format, from its final runs.

With conditions, it is the table that papers print: methods by conditions, and their average.
Without any, it is the table of `seqlab-report`, with a verdict for each method.
"""

import csv
import io
from collections.abc import Callable, Mapping, Sequence

from seqlab.contracts import Direction
from seqlab.reports import tables
from seqlab.reports.comparison import Comparison
from seqlab.reports.runs import Run
from seqlab.reports.summary import Group, checked
from seqlab.study.grid import Grid, Pair, column_of_runs
from seqlab.study.plan import Plan

Finals = Mapping[str, Mapping[str, list[Run]]]  # by condition, and then by method
CELL = ["method", "condition", "metric", "mean", "std", "n"]
TEST = ["diff", "diff low", "diff high", "p", "verdict"]


class StudyTable:
    def __init__(self, plan: Plan, directions: Sequence[Direction], finals: Finals) -> None:
        self.plan, self.finals, conditions = plan, finals, plan.conditions
        columns = [
            column_of_runs(condition, direction, finals[condition.name])
            for condition, direction in zip(conditions, directions, strict=True)
        ]
        self.grid = Grid(columns, plan.pairs, plan.margin, plan.average)
        self.baseline, self.has_conditions = self.grid.methods[0], bool(conditions[0].name)
        self.groups = checked(
            [
                Group({"method": method} | ({"condition": name} if name else {}), runs)
                for name, methods in finals.items()
                for method, runs in methods.items()
            ]
        )

    def as_report(self) -> tuple[list[Group], list[str], Comparison]:
        """For a study without conditions: what the writers of `seqlab-report` take."""
        column, comparison = self.grid.column_of(""), Comparison(self.groups[:1])
        metric = column.condition.test_metric
        comparison.verdicts[self.groups[0].name] = "baseline"
        for group in self.groups[1:]:
            found, word = self.grid.findings[(group.labels["method"], self.baseline), ""]
            comparison.differences[group.name, metric] = found
            comparison.methods[group.name, metric] = " or ".join(column.tests)
            comparison.verdicts[group.name] = word
        return self.groups, [metric], comparison

    def as_csv(self) -> str:
        """A row for each cell, at full precision and in the metric's own unit."""
        if not self.has_conditions:
            return tables.as_csv(*self.as_report())
        rows: list[list[object]] = [[*CELL, *TEST]]
        for method in self.grid.methods:
            for name, weights in self.grid.weights.items():
                scores = self.grid.by_seed(method, weights)
                cell = [method, name, self._metrics_in(name), scores.mean(), scores.std(ddof=1)]
                rows.append([*cell, len(scores), *self._test((method, self.baseline), name)])
        return _csv(rows)

    def pairs_as_csv(self) -> str:
        """The further pairs of `compare`."""
        rows: list[list[object]] = [["method", "against", "condition", *TEST]]
        for pair in self.grid.pairs[len(self.grid.methods) - 1 :]:
            rows += [[*pair, name, *self._test(pair, name)] for name in self.grid.weights]
        return _csv(rows)

    def _test(self, pair: Pair, name: str) -> list[object]:
        if pair[0] == pair[1]:
            return [None, None, None, None, "baseline"]
        found, word = self.grid.findings[pair, name]
        return [found.diff, found.low, found.high, found.p, word]

    def _metrics_in(self, name: str) -> str:
        conditions = (self.grid.columns[own].condition for own in self.grid.weights[name])
        return " and ".join(dict.fromkeys(condition.test_metric for condition in conditions))

    def is_shown_in_percent(self, name: str) -> bool:
        return all(self.grid.columns[own].scale == "fraction" for own in self.grid.weights[name])

    def rows(
        self, cell: Callable[[str, str, bool, bool], str], digits: int | None
    ) -> list[list[str]]:
        """`cell` gets a mean, its deviation, whether it is the best, and whether it has a mark."""
        rows = [["method"], *([method] for method in self.grid.methods)]
        for name, weights in self.grid.weights.items():
            factor = 100 if self.is_shown_in_percent(name) else 1
            scores = {x: factor * self.grid.by_seed(x, weights) for x in self.grid.methods}
            means = [float(own.mean()) for own in scores.values()]
            column = self.grid.column_of(name)
            best = (max if column.direction == "max" else min)(means)
            usual = 1 if column.scale else tables.decimals_for(means)  # as 65.2 for a percentage
            decimals = usual if digits is None else digits
            rows[0].append(name)
            for row, (method, own), mean in zip(rows[1:], scores.items(), means, strict=True):
                found = self.grid.findings.get(((method, self.baseline), name))
                is_marked = found is not None and found.difference.is_significant
                is_best = mean == best and len(set(means)) > 1
                texts = f"{mean:.{decimals}f}", f"{own.std(ddof=1):.{decimals}f}"
                row.append(cell(*texts, is_best, is_marked))
        return rows

    def as_rows(self, digits: int | None = None) -> list[list[str]]:
        """For the terminal."""
        return self.rows(lambda mean, std, _, mark: f"{mean} ± {std}{' *' if mark else ''}", digits)

    def as_markdown(self, digits: int | None = None) -> str:
        if not self.has_conditions:
            return tables.as_markdown(*self.as_report(), digits)

        def cell(mean: str, std: str, is_best: bool, is_marked: bool) -> str:
            mean = f"**{mean}**" if is_best else mean
            return rf"{mean} ± {std} \*" if is_marked else f"{mean} ± {std}"

        header, *body = self._escaped(self.rows(cell, digits), tables.markdown_text)
        return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])

    def as_latex(self, digits: int | None = None) -> str:
        if not self.has_conditions:
            return tables.as_latex(*self.as_report(), digits)

        def cell(mean: str, std: str, is_best: bool, is_marked: bool) -> str:
            mean = mean.replace("-", "$-$")
            mean = rf"\textbf{{{mean}}}" if is_best else mean
            mark = "$^{*}$" if is_marked else r"\phantom{$^{*}$}"
            return rf"{mean}{mark}{{\scriptsize$\pm${std}}}"

        rows = self._escaped(self.rows(cell, digits), tables.latex_text)
        header, *body = (" & ".join(row) + r" \\" for row in rows)
        lines = [r"% Needs \usepackage{booktabs}."]
        lines += [rf"\begin{{tabular}}{{l{'c' * len(self.grid.weights)}}}", r"\toprule", header]
        return "\n".join([*lines, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])

    @staticmethod
    def _escaped(rows: list[list[str]], escape: Callable[[str], str]) -> list[list[str]]:
        """The header and the first column are the user's names."""
        return [[*map(escape, rows[0])], *([escape(row[0]), *row[1:]] for row in rows[1:])]

    def what_is_shown(self) -> str:
        """As in "test/macro_f1 in percent (emotion, hate) and test/f1/1 in percent (irony)"."""
        users: dict[str, dict[str, None]] = {}
        for name, column in self.grid.columns.items():
            unit = " in percent" if self.has_conditions and self.is_shown_in_percent(name) else ""
            users.setdefault(column.condition.test_metric + unit, {})[column.condition.across] = (
                None
            )
        if len(users) == 1:
            return next(iter(users))
        return " and ".join(f"{metric} ({', '.join(names)})" for metric, names in users.items())


def _csv(rows: list[list[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    for row in rows:
        writer.writerow(tables.no_formula(x) if isinstance(x, str) else x for x in row)
    return tables.for_spreadsheets(text.getvalue())

"""A summary as CSV, Markdown or LaTeX. In each, a user's text stays text."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from seqlab.reports.rows import by_rows
from seqlab.reports.summary import Group, Score, recorded_direction

if TYPE_CHECKING:  # SciPy is slow to import, and only a comparison needs it
    from seqlab.reports.comparison import Comparison

_LATEX = {x: f"\\{x}" for x in "#$%&_{}"} | {x: f"{{{x}}}" for x in "[]*-`'"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_LATEX |= {chr(code): " " for code in [*range(0x20), *range(0x7F, 0xA0)]}
_COMPARED = "diff", "diff low", "diff high", "p"


def as_csv(
    groups: Sequence[Group], metrics: Sequence[str], comparison: Comparison | None = None
) -> str:
    """At full precision, with a mean, a std and an n for each metric."""
    text = io.StringIO()
    writer = csv.writer(text)
    parts = [*Score._fields, *(_COMPARED if comparison else ())]
    names = [f"{metric} {part}" for metric in metrics for part in parts]
    title, *verdicts = _verdicts(groups, comparison)
    writer.writerow(map(no_formula, [*groups[0].labels, *groups[0].counts, *names, *title]))
    for group, verdict in zip(groups, verdicts, strict=True):
        scores: list[float | None] = []
        for metric in metrics:
            scores += group.score(metric)
            if comparison:
                found = comparison.of(group, metric)
                scores += [found.diff, found.low, found.high, found.p] if found else [None] * 4
        labels = map(no_formula, group.labels.values())
        writer.writerow([*labels, *group.counts.values(), *scores, *verdict])
    return for_spreadsheets(text.getvalue())


def for_spreadsheets(text: str) -> str:
    """Excel takes a file without a byte-order mark for its local code page."""
    return text if text.isascii() else f"\ufeff{text}"


def as_markdown(
    groups: Sequence[Group],
    metrics: Sequence[str],
    comparison: Comparison | None = None,
    digits: int | None = None,
) -> str:
    header, *body = rows(groups, metrics, markdown_text, comparison=comparison, digits=digits)
    table = "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])
    return table + "".join(
        f"\n{markdown_text(note)}\n" for note in notes(groups, metrics, comparison)
    )


def as_latex(
    groups: Sequence[Group],
    metrics: Sequence[str],
    comparison: Comparison | None = None,
    digits: int | None = None,
) -> str:
    """A tabular for the booktabs package. The method is in comments below it, for the caption."""
    all_finished = all(x.counts["finished"] == len(x.runs) for x in groups)
    is_even = all_finished and len({len(x.runs) for x in groups}) == 1
    counts = [] if is_even else _counts(groups)
    labels = [
        [*map(latex_text, x.labels.values()), *(str(x.counts[c]) for c in counts)] for x in groups
    ]
    header = [*map(latex_text, [*groups[0].labels, *counts])]
    for metric in metrics:
        header.append(latex_text(metric))
        best, decimals = _best(groups, metric), _decimals(groups, metric, digits)
        for group, row in zip(groups, labels, strict=True):
            mean, *rest = _cell(group, metric, decimals, r"$\pm$").split(" ", 1)
            mean = mean.replace("-", "$-$")
            mean = rf"\textbf{{{mean}}}" if group.name in best else mean
            mean += "$^{*}$" if comparison and comparison.is_significant(group, metric) else ""
            row.append(" ".join([mean, *rest]))
    for row, verdict in zip([header, *labels], _verdicts(groups, comparison), strict=True):
        row += verdict
    first, *body = (" & ".join(row) + r" \\" for row in [header, *labels])
    columns = "l" * len(groups[0].labels) + "r" * (len(header) - len(groups[0].labels))
    lines = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    lines += [first, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    lines += [f"% {latex_text(note)}" for note in notes(groups, metrics, comparison)]
    if any(by_rows(groups, metric)[1:] for metric in metrics):
        lines.append("% Bold marks the best among the groups that were scored on the same rows.")
    return "\n".join([*lines, ""])


def rows(
    groups: Sequence[Group],
    metrics: Sequence[str],
    escape: Callable[[str], str] = str,
    plus_minus: str = "±",
    comparison: Comparison | None = None,
    digits: int | None = None,
) -> list[list[str]]:
    """A header, and a row for each group."""
    counts = _counts(groups)
    header = [*groups[0].labels, *counts]
    body = [[*map(escape, x.labels.values()), *(str(x.counts[c]) for c in counts)] for x in groups]
    for metric in metrics:
        header += [metric, "diff", "95% interval", "p"] if comparison else [metric]
        decimals = _decimals(groups, metric, digits)
        for group, row in zip(groups, body, strict=True):
            row.append(_cell(group, metric, decimals, plus_minus))
            if comparison:
                row += map(escape, _compared(comparison, group, metric, decimals))
    for row, verdict in zip([header, *body], _verdicts(groups, comparison), strict=True):
        row += verdict
    return [[*map(escape, header)], *body]


def notes(
    groups: Sequence[Group], metrics: Sequence[str], comparison: Comparison | None = None
) -> list[str]:
    """What goes under a table: the method of the comparison, and the metrics' signatures."""
    runs = [run for group in groups for run in group.runs]
    signed = ((metric, run.detail(metric, "signature")) for metric in metrics for run in runs)
    signatures = dict.fromkeys(
        f"{metric}: {signature}" for metric, signature in signed if signature
    )
    own = dict.fromkeys(group.note for group in groups if group.note)
    return [*own, *(comparison.notes() if comparison else []), *signatures]


def markdown_text(text: str) -> str:
    return re.sub(r"[\r\n]+", " ", re.sub(r"([\\`*_\[\]<>|~$&])", r"\\\1", text))


def latex_text(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def _verdicts(groups: Sequence[Group], comparison: Comparison | None) -> list[list[str]]:
    """The last cell of the header and of each row. Only a study has that column."""
    if comparison and comparison.verdicts:
        return [["verdict"], *([comparison.verdicts[x.name]] for x in groups)]
    return [[] for _ in range(1 + len(groups))]


def _counts(groups: Sequence[Group]) -> list[str]:
    return [x for x in groups[0].counts if x != "unfinished" or any(g.counts[x] for g in groups)]


def _decimals(groups: Sequence[Group], metric: str, digits: int | None) -> int:
    """By default, enough for four significant digits of the column's smallest mean."""
    if digits is not None:
        return digits
    return decimals_for([group.score(metric).mean for group in groups])


def decimals_for(means: Sequence[float | None]) -> int:
    smallest = min((abs(mean) for mean in means if mean), default=1)
    return min(max(3 - math.floor(math.log10(smallest)), 0), 6)


def _cell(group: Group, metric: str, decimals: int, plus_minus: str) -> str:
    if (score := group.score(metric)).mean is None:
        return ""
    parts = [f"{x:.{decimals}f}" for x in score[:2] if x is not None]
    fewer = f" (n={score.n})" if score.n < group.counts["finished"] else ""
    return f" {plus_minus} ".join(parts) + fewer


def _compared(comparison: Comparison, group: Group, metric: str, decimals: int) -> list[str]:
    if (found := comparison.of(group, metric)) is None:
        return ["baseline" if group in comparison.baselines else "", "", ""]
    diff = f"{found.diff:+.{decimals}f}"
    if found.p is None:
        return [diff, "", ""]
    p = "<0.001" if found.p < 0.001 else f"{found.p:.3f}"
    mark = " *" if comparison.is_significant(group, metric) else ""
    return [diff, f"{found.low:+.{decimals}f} to {found.high:+.{decimals}f}", p + mark]


def _best(groups: Sequence[Group], metric: str) -> list[str]:
    """The names of the groups with the best mean on their rows. None is best if all are equal."""
    names: list[str] = []
    for alike in by_rows(groups, metric):
        means = {x.name: mean for x in alike if (mean := x.score(metric).mean) is not None}
        if len(set(means.values())) > 1 and (direction := recorded_direction(alike, metric)):
            best = (min if direction == "min" else max)(means.values())
            names += [name for name, mean in means.items() if mean == best]
    return names


def no_formula(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_number = re.fullmatch(r"-[\d.]+(e[-+]?\d+)?", text)
    return f"'{text}" if re.match(r"[\t\r]|\s*[=+\-@]", text) and not is_number else text

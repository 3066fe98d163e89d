"""A summary as CSV, Markdown or LaTeX. In each, a user's text stays text."""

import csv
import io
import math
import re
from collections.abc import Callable, Sequence

from seqlab.runs.summary import Group, Score

_LATEX = {x: f"\\{x}" for x in "#$%&_{}"} | {x: f"{{{x}}}" for x in "[]*-`'"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}


def as_csv(groups: Sequence[Group], metrics: Sequence[str]) -> str:
    """At full precision, with a mean, a std and an n for each metric."""
    text = io.StringIO()
    writer = csv.writer(text)
    parts = [f"{metric} {part}" for metric in metrics for part in Score._fields]
    writer.writerow(map(_no_formula, [*groups[0].labels, *groups[0].counts, *parts]))
    for group in groups:
        scores = [x for metric in metrics for x in group.score(metric)]
        writer.writerow([*map(_no_formula, group.labels.values()), *group.counts.values(), *scores])
    # Excel takes a file without a byte-order mark for its local code page.
    return ("" if text.getvalue().isascii() else "\ufeff") + text.getvalue()


def as_markdown(groups: Sequence[Group], metrics: Sequence[str]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\r\n]+", " ", re.sub(r"([\\`*_\[\]<>|~$&])", r"\\\1", text))

    header, *body = rows(groups, metrics, escape)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])


def as_latex(groups: Sequence[Group], metrics: Sequence[str]) -> str:
    """A tabular that needs no package."""
    table = rows(groups, metrics, lambda text: text.translate(str.maketrans(_LATEX)), r"$\pm$")
    header, *body = (" & ".join(row) + r" \\" for row in table)
    columns = "l" * len(groups[0].labels) + "r" * (len(table[0]) - len(groups[0].labels))
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def rows(
    groups: Sequence[Group],
    metrics: Sequence[str],
    escape: Callable[[str], str] = str,
    plus_minus: str = "±",
) -> list[list[str]]:
    """A header, and a row for each group."""
    counts = [x for x in groups[0].counts if x != "unfinished" or any(g.counts[x] for g in groups)]
    table = [[escape(name) for name in [*groups[0].labels, *counts, *metrics]]]
    for group in groups:
        row = [*map(escape, group.labels.values()), *(str(group.counts[x]) for x in counts)]
        table.append(row + [_cell(group.score(x), group, plus_minus) for x in metrics])
    return table


def _cell(score: Score, group: Group, plus_minus: str) -> str:
    if score.mean is None:
        return ""
    decimals = max(3 - math.floor(math.log10(abs(score.mean) or 1)), 0)
    parts = [f"{x:.{min(decimals, 6)}f}" for x in score[:2] if x is not None]
    fewer = f" (n={score.n})" if score.n < group.counts["finished"] else ""
    return f" {plus_minus} ".join(parts) + fewer


def _no_formula(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_number = re.fullmatch(r"-[\d.]+(e[-+]?\d+)?", text)
    return f"'{text}" if re.match(r"[\t\r]|\s*[=+\-@]", text) and not is_number else text

"""Draw grids and curves. These figures need no display, and leave pyplot's state alone."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from seqlab.outputs.files import replacing

Curve = Mapping[int, float]  # step -> value
MOST_TICKS = 60


def heatmap(
    values: ArrayLike,
    rows: Sequence[str],
    columns: Sequence[str],
    row_title: str,
    column_title: str,
) -> Figure:
    """Whole numbers are written into their cells, where there is room."""
    grid = np.asarray(values)
    size = [2.5 + 0.3 * min(max(len(names), 6), MOST_TICKS) for names in (columns, rows)]
    figure = Figure((size[0] + 1, size[1]), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(grid, cmap="Blues", vmin=0, aspect="auto"))
    axes.set(ylabel=row_title, xlabel=column_title)
    for axis, names, angle in (axes.yaxis, rows, 0), (axes.xaxis, columns, 90):
        ticks = range(0, len(names), -(-len(names) // MOST_TICKS))
        axis.set_ticks(ticks, [names[i][:24] for i in ticks], rotation=angle, parse_math=False)
    if grid.dtype.kind == "i" and len(grid) <= 20:
        for (row, column), count in np.ndenumerate(grid):
            colour = "white" if count > grid.max() / 2 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour, size=8)
    return figure


def curves(panels: Mapping[str, Mapping[str, Sequence[Curve]]], x_label: str = "step") -> Figure:
    """A panel for each metric. In it, each group's mean is a line and its runs' range a band."""
    names = list(dict.fromkeys(name for groups in panels.values() for name in groups))
    figure = Figure((max(4.5 * len(panels), 7), 3.5 + 0.25 * len(names)), layout="constrained")
    lines = {}
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (metric, groups) in zip(all_axes, panels.items(), strict=True):
        axes.set_title(metric, parse_math=False)
        axes.set_xlabel(x_label)
        axes.locator_params("x", integer=True)
        for name, runs in groups.items():
            steps = sorted({step for run in runs for step in run})
            found = [[run[step] for run in runs if step in run] for step in steps]
            low, mean, high = ([f(x) for x in found] for f in (min, np.mean, max))
            number = names.index(name)
            colour, dashes = f"C{number % 10}", ("-", "--", ":", "-.")[number // 10 % 4]
            marker = "." if len(steps) < 30 else ""
            (lines[name],) = axes.plot(steps, mean, color=colour, linestyle=dashes, marker=marker)
            axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
    add_legend(figure, lines)
    return figure


def add_legend(figure: Figure, lines: Mapping[str, Line2D]) -> None:
    legend = figure.legend(lines.values(), ["-"] * len(lines), loc="outside lower center")
    for text, name in zip(legend.get_texts(), lines, strict=True):
        text.set(text=fill(name, 90), parse_math=False)  # a label's "_" or "$" is no markup


def save_picture(figure: Figure, path: Path, metadata: dict[str, str] | None = None) -> None:
    with replacing(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # shown as a box
        figure.savefig(draft, format=path.suffix[1:] or "png", dpi=110, metadata=metadata)

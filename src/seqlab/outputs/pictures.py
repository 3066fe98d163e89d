"""Draw grids and curves. These figures need no display, and leave pyplot's state alone."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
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
    shown = []
    for names in rows, columns:
        ticks = range(0, len(names), -(-len(names) // MOST_TICKS))
        shown.append({i: names[i][:24] for i in ticks})
    figure, axes, bar = _grid_with_margins(*([*names.values()] for names in shown))
    figure.colorbar(axes.imshow(grid, cmap="Blues", vmin=0, aspect="auto"), cax=bar)
    axes.set(ylabel=row_title, xlabel=column_title)
    for axis, labels, angle in (axes.yaxis, shown[0], 0), (axes.xaxis, shown[1], 90):
        axis.set_ticks(list(labels), labels.values(), rotation=angle, parse_math=False)
    if grid.dtype.kind == "i" and len(grid) <= 20:
        for (row, column), count in np.ndenumerate(grid):
            colour = "white" if count > grid.max() / 2 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour, size=8)
    return figure


def _grid_with_margins(rows: list[str], columns: list[str]) -> tuple[Figure, Axes, Axes]:
    """With room for these labels, and for a colour bar. Sizes are in inches.

    Matplotlib's own layout would draw the figure twice more, and each run draws one.
    """

    def margin(labels: list[str]) -> float:
        measure = text_to_path.get_text_width_height_descent
        with warnings.catch_warnings(action="ignore"):  # of a missing glyph
            points = max(measure(label, FontProperties(), ismath=False)[0] for label in labels)
        return 0.55 + 1.1 * points / 72

    left, bottom = margin(rows), margin(columns)
    width, height = (1.8 + 0.3 * max(len(labels), 6) for labels in (columns, rows))
    figure = Figure((left + width + 1.2, bottom + height + 0.4))

    def axes_at(start: float, across: float) -> Axes:
        full_width, full_height = figure.get_size_inches()
        box = start / full_width, bottom / full_height, across / full_width, height / full_height
        return figure.add_axes(box)

    return figure, axes_at(left, width), axes_at(left + width + 0.2, 0.2)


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

"""How each method's validation score depends on the number of trials, and on each setting."""

from itertools import chain

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from seqlab.outputs.pictures import Curve, add_legend, curves
from seqlab.study.plan import Plan, Search, Searches
from seqlab.study.ranges import as_typed, choices_or_ends, kind_of


def by_trials(searches: Searches) -> Figure:
    """The mean over the searches is a line, and their range a band."""
    panels: dict[str, dict[str, list[Curve]]] = {}
    for (condition, method), search in searches.items():
        better = np.fmin if search.direction == "min" else np.fmax  # which pass over a NaN
        bests = [better.accumulate(np.array(own, dtype=float)) for own in search.scores]
        lines: list[Curve] = [
            {n: x for n, x in enumerate(own, 1) if not np.isnan(x)} for own in bests
        ]
        title = f"{condition}: best {search.monitor}" if condition else f"best {search.monitor}"
        panels.setdefault(title, {})[method] = lines
    return curves(panels, "trials")


def by_settings(plan: Plan, searches: Searches) -> Figure:
    """A row of panels for each condition, and in it a panel for each tuned setting."""
    keys = list(dict.fromkeys(key for name in plan.methods for key in plan.spaces(name)))
    names = [condition.name for condition in plan.conditions]
    points: dict[str, Line2D] = {}
    size = max(4.5 * len(keys), 7), 0.5 + 3 * len(names) + 0.25 * len(plan.methods)
    figure = Figure(size, layout="constrained")
    for name, row in zip(names, figure.subplots(len(names), len(keys), squeeze=False), strict=True):
        for key, axes in zip(keys, row, strict=True):
            own = {x: searches[name, x] for x in plan.methods if key in plan.spaces(x)}
            points |= _draw_setting(axes, plan, key, own)
            axes.set_title(name, parse_math=False)
    add_legend(figure, points)
    return figure


def _draw_setting(
    axes: Axes, plan: Plan, key: str, searches: dict[str, Search]
) -> dict[str, Line2D]:
    """A point for each trial. One that diverged is a cross on the lower border."""
    values = {x: [trial.values[key] for trial in chain(*plan.trials_of(x))] for x in searches}
    spaces, points = [plan.spaces(method)[key] for method in searches], {}
    if "choices" in map(kind_of, spaces):
        known = chain(*map(choices_or_ends, spaces), *values.values())
        ticks = list(dict.fromkeys(map(as_typed, known)))
        values = {x: [ticks.index(as_typed(value)) for value in values[x]] for x in searches}
        axes.set_xticks(range(len(ticks)), ticks, parse_math=False)
        axes.set_xlim(-0.5, len(ticks) - 0.5)
    elif {*map(kind_of, spaces)} == {"log"}:
        axes.set_xscale("log")
    for method, search in searches.items():
        colour = f"C{list(plan.methods).index(method) % 10}"
        scores = np.array([*chain(*search.scores)], dtype=float)
        (points[method],) = axes.plot(values[method], scores, "o", color=colour, alpha=0.5)
        diverged = np.array(values[method])[np.isnan(scores)]
        border = axes.get_xaxis_transform()
        axes.plot(diverged, [0.02] * len(diverged), "x", color=colour, transform=border)
        axes.set(xlabel=key.lstrip("+"), ylabel=search.monitor)
    return points

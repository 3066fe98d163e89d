"""How each method's validation score depends on the number of trials, and on each setting."""

from itertools import chain
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from seqlab.outputs.pictures import Curve, add_legend, curves, save_picture
from seqlab.study.ranges import as_typed, choices_or_ends, kind_of
from seqlab.study.results import FIGURES, Results


def draw(results: Results, folder: Path) -> None:
    for name, figure in zip(FIGURES, [by_trials(results), by_settings(results)], strict=True):
        save_picture(figure, folder / name)


def by_trials(results: Results) -> Figure:
    """The mean over the searches is a line, and their range a band."""
    panels: dict[str, dict[str, list[Curve]]] = {}
    for name, search in results.searches.items():
        better = np.fmin if search.direction == "min" else np.fmax  # which pass over a NaN
        bests = [better.accumulate(np.array(own, dtype=float)) for own in search.scores]
        lines: list[Curve] = [
            {n: x for n, x in enumerate(own, 1) if not np.isnan(x)} for own in bests
        ]
        panels.setdefault(f"best {search.monitor}", {})[name] = lines
    return curves(panels, "trials")


def by_settings(results: Results) -> Figure:
    """A point for each trial. One that diverged is a cross on the lower border."""
    plan, points = results.plan, {}
    keys = list(dict.fromkeys(key for name in plan.methods for key in plan.spaces(name)))
    figure = Figure((max(4.5 * len(keys), 7), 3.5 + 0.25 * len(plan.methods)), layout="constrained")
    for key, axes in zip(keys, figure.subplots(1, len(keys), squeeze=False)[0], strict=True):
        methods = [name for name in plan.methods if key in plan.spaces(name)]
        values = {x: [trial.values[key] for trial in chain(*plan.trials_of(x))] for x in methods}
        spaces = [plan.spaces(name)[key] for name in methods]
        if "choices" in map(kind_of, spaces):
            ticks = [
                *dict.fromkeys(
                    map(as_typed, chain(*map(choices_or_ends, spaces), *values.values()))
                )
            ]
            values = {x: [ticks.index(as_typed(value)) for value in values[x]] for x in methods}
            axes.set_xticks(range(len(ticks)), ticks, parse_math=False)
            axes.set_xlim(-0.5, len(ticks) - 0.5)
        elif {*map(kind_of, spaces)} == {"log"}:
            axes.set_xscale("log")
        for name in methods:
            search, colour = results.searches[name], f"C{list(plan.methods).index(name) % 10}"
            scores = np.array([*chain(*search.scores)], dtype=float)
            (points[name],) = axes.plot(values[name], scores, "o", color=colour, alpha=0.5)
            diverged = np.array(values[name])[np.isnan(scores)]
            border = axes.get_xaxis_transform()
            axes.plot(diverged, [0.02] * len(diverged), "x", color=colour, transform=border)
            axes.set(xlabel=key.lstrip("+"), ylabel=search.monitor)
    add_legend(figure, points)
    return figure

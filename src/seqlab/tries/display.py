"""Show the ledger: one try's verdict, the table of all, and the figure."""

from statistics import fmean
from typing import Any

from matplotlib.figure import Figure
from rich.table import Table

from seqlab.outputs.terminal import printable
from seqlab.runs.provenance import short_commit
from seqlab.study.methods import duration
from seqlab.tries.ledger import Ledger, Try

MARKERS = {"keep": ("o", "C2"), "undecided": ("s", "C1"), "discard": ("x", "C7")}


def as_object(ledger: Ledger, entry: Try) -> dict[str, Any]:
    """For --json."""
    best = ledger.incumbents[-1]
    incumbent = {"number": best.number, "score": best.mean, "noise": best.noise}
    counted = {"runs": len(entry.runs), "incumbent": incumbent | {"settings": best.settings}}
    return entry.model_dump(exclude={"key"}) | counted


def verdict_lines(ledger: Ledger, entry: Try) -> list[str]:
    best = ledger.incumbents[-1]
    cost = f"Runs: {len(entry.runs)}, in {duration(entry.seconds)}."
    gain = f"Gain over try {entry.against}: {gain_text(entry.gain, entry.low, entry.high)}. "
    lines = [
        f"Try {entry.number}: {entry.verdict}. {entry.reason}",
        cost if entry.gain is None else gain + cost,
        f"The incumbent is try {best.number}, with a {ledger.metric} of {best.mean:.4g} and a "
        f"standard deviation of {best.noise:.2g}.",
    ]
    if best.settings:
        lines.append(f"To build on it, repeat its settings: {' '.join(best.settings)}")
    return lines


def gain_text(gain: float | None, low: float | None, high: float | None) -> str:
    """With its 95% interval."""
    if gain is None:
        return ""
    return f"{gain:+.3g}" if low is None else f"{gain:+.3g} ({low:+.2g} to {high:+.2g})"


def table(ledger: Ledger) -> Table:
    shown = Table(box=None)
    for name in "try", "time (UTC)", "commit", "note", "runs", "seconds", "gain", "verdict":
        shown.add_column(name, overflow="fold")
    for entry in ledger.tries:
        commit = short_commit(entry.commit, entry.has_edits)
        has_failed = entry.gain is None and not entry.incumbent_scores
        cells = [
            *(str(entry.number), entry.time[:16].replace("T", " "), commit),
            entry.note or " ".join(entry.settings),
            *(str(len(entry.runs)), f"{entry.seconds:.0f}"),
            entry.reason if has_failed else gain_text(entry.gain, entry.low, entry.high),
            entry.verdict or ("refused" if entry.reason else "unfinished"),
        ]
        shown.add_row(*map(printable, cells))
    return shown


def figure(ledger: Ledger) -> Figure:
    """The incumbent's mean is a line, with a band of one standard deviation. Tries are points."""
    picture = Figure((7, 4), layout="constrained")
    axes, kept = picture.subplots(), ledger.incumbents
    numbers = [entry.number for entry in ledger.tries]
    at_each = [[x for x in kept if x.number <= number][-1] for number in numbers]
    at_each, edges = [*at_each, at_each[-1]], [*numbers, numbers[-1] + 1]
    low, high = ([x.mean + side * x.noise for x in at_each] for side in (-1, 1))
    axes.step(edges, [x.mean for x in at_each], where="post", label="incumbent")
    axes.fill_between(edges, low, high, step="post", alpha=0.2, label="its standard deviation")
    # One very bad try must not flatten the rest, so it is drawn at the border.
    reach = max(high) - min(low) or float("inf")
    for verdict, (marker, colour) in MARKERS.items():
        own = [x for x in ledger.tries if x.verdict == verdict and x.scores]
        means = [fmean(x.scores[1:] or x.scores) for x in own]
        shown = [min(max(mean, min(low) - reach), max(high) + reach) for mean in means]
        axes.plot([x.number for x in own], shown, marker, color=colour, label=verdict)
        for entry, mean, place in zip(own, means, shown, strict=True):
            if place != mean:
                axes.annotate(f" {mean:.3g}", (entry.number, place), size=8)
    axes.set_xlabel("try")
    axes.set_ylabel(ledger.metric, parse_math=False)
    axes.locator_params("x", integer=True)
    picture.legend(loc="outside lower center", ncols=5, frameon=False)
    return picture

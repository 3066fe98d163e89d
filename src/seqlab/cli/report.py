"""seqlab-report: a table and learning curves for a run or a sweep."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from seqlab.errors import InputError, brief
from seqlab.outputs.files import replacing
from seqlab.runs import tables
from seqlab.runs.summary import Group, choose_metrics, learning_curves, read_groups

FORMATS = {"csv": tables.as_csv, "markdown": tables.as_markdown, "latex": tables.as_latex}


def main() -> None:
    parser = argparse.ArgumentParser(prog="seqlab-report", description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path)
    for name in FORMATS:
        text = f"write the table as {name}; without FILE, print it"
        parser.add_argument(f"--{name}", metavar="FILE", nargs="?", const="-", help=text)
    parser.add_argument("--curves", metavar="FILE", type=Path, help="by default DIR/curves.png")
    parser.add_argument("--metrics", metavar="NAME", nargs="+", default=[], help="as in 'test/*'")
    try:
        run(parser.parse_args())
    except (InputError, OSError) as error:
        sys.exit(f"Error: {brief(error)}.")


def run(options: argparse.Namespace) -> None:
    groups = read_groups(options.folder)
    metrics = choose_metrics(groups, options.metrics)
    targets = {name: target for name in FORMATS if (target := getattr(options, name))}
    for name, target in targets.items():
        text = FORMATS[name](groups, metrics)
        if target == "-":
            print(text.removeprefix("\ufeff"), end="")
        else:
            with replacing(Path(target).expanduser()) as draft:
                draft.write_text(text, encoding="utf-8", newline="")

    console = Console(markup=False, emoji=False, highlight=False, stderr="-" in targets.values())
    if not console.stderr:
        _show(console, groups, metrics)
    for run in (run for group in groups for run in group.runs if run.status.state != "finished"):
        console.print(f"{run.folder}: {run.status.state}. {run.status.error or ''}", soft_wrap=True)
    if panels := learning_curves(groups):
        from seqlab.outputs.pictures import curves, save_picture  # slow, so the table comes first

        path = (options.curves or options.folder / "curves.png").expanduser()
        save_picture(curves(panels), path)
        console.print(f"The curves are in {path}", soft_wrap=True)
    else:
        console.print("There are no curves: they come from logger=csv.")


def _show(console: Console, groups: Sequence[Group], metrics: Sequence[str]) -> None:
    """A few metrics at a time, so that no figure is cut to fit the terminal."""
    for first in range(0, len(metrics) or 1, 3):
        header, *body = tables.rows(groups, metrics[first : first + 3])
        table = Table(*header, box=None)
        for row in body:
            table.add_row(*row)
        console.width = max(
            console.width, sum(max(map(len, x)) + 2 for x in zip(header, *body, strict=True))
        )
        console.print(table, "")

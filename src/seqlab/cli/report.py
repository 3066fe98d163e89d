"""seqlab-report: a table and learning curves for runs and sweeps."""

from __future__ import annotations

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Column, Table

from seqlab.errors import InputError, brief
from seqlab.outputs.files import replacing
from seqlab.outputs.terminal import PrintableFormatter, printable
from seqlab.reports import tables
from seqlab.reports.runs import Run, find_runs
from seqlab.reports.summary import Group, checked, choose_metrics, grouped, learning_curves
from seqlab.reports.tuning import tuned_groups
from seqlab.runs.folder import refuse_to_overwrite_a_run
from seqlab.study.folder import is_a_study

if TYPE_CHECKING:
    from seqlab.reports.comparison import Comparison
    from seqlab.study.table import StudyTable

log = logging.getLogger(__name__)

FORMATS: dict[str, Any] = {
    "csv": tables.as_csv,
    "markdown": tables.as_markdown,
    "latex": tables.as_latex,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="seqlab-report", description=__doc__)
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path)
    add("more_folders", metavar="DIR", type=Path, nargs="*")
    for name in FORMATS:
        text = f"write the table as {name}; without FILE, print it"
        add(f"--{name}", metavar="FILE", nargs="?", const="-", help=text)
    add("--curves", metavar="FILE", type=Path, help="by default curves.png in the first DIR")
    add("--metrics", metavar="NAME", nargs="+", default=[], help="as in 'test/*'")
    text = "test each group against the one that has these settings"
    add("--baseline", metavar="KEY=VALUE", nargs="+", action="extend", default=[], help=text)
    text = "choose these settings by the validation score, and show the chosen runs alone"
    add("--tuned", metavar="KEY", nargs="+", action="extend", default=[], help=text)
    add("--digits", metavar="N", type=int, choices=range(17), help="after the decimal point")
    add("--errors", metavar="N", type=int, help="show the N worst predictions of each group")
    warnings = logging.StreamHandler()
    warnings.setFormatter(PrintableFormatter("Warning: %(message)s"))
    logging.getLogger("seqlab").addHandler(warnings)
    try:
        run(parser.parse_args())
    except (InputError, OSError) as error:
        sys.exit(f"Error: {printable(brief(error))}.")
    finally:
        logging.getLogger("seqlab").removeHandler(warnings)


def run(options: argparse.Namespace) -> None:
    if options.errors is not None and options.errors < 1:
        raise InputError(f"--errors is a number of rows, so at least 1, not {options.errors}.")
    for target in options.curves, *(getattr(options, name) for name in FORMATS):
        if target not in (None, "-"):
            refuse_to_overwrite_a_run(Path(target).expanduser())
    folders = [path.expanduser() for path in (options.folder, *options.more_folders)]
    study = _study_in(folders, options)
    if study and study.has_conditions and not (options.metrics or options.baseline):
        return _report_on_conditions(study, options)
    groups, metrics, comparison = _table(folders, study, options)

    targets = {name: target for name in FORMATS if (target := getattr(options, name))}
    for name, target in targets.items():
        rounding = {} if name == "csv" else {"digits": options.digits}
        _write(FORMATS[name](groups, metrics, comparison, **rounding), target)

    console = Console(markup=False, emoji=False, highlight=False, stderr="-" in targets.values())
    if not console.stderr:
        show_table(console, groups, metrics, comparison, options.digits)
    for note in tables.notes(groups, metrics, comparison):
        console.print(printable(note), soft_wrap=True)
    if options.errors:
        _show_mistakes(console, groups, metrics, options.errors, comparison)
    for run in (run for group in groups for run in group.runs if run.status.state != "finished"):
        line = f"{run.folder}: {run.status.state}. {run.status.error or ''}"
        console.print(printable(line), soft_wrap=True)
    if panels := learning_curves(groups):
        from seqlab.outputs.pictures import curves, save_picture  # slow, so the table comes first

        path = (options.curves or options.folder / "curves.png").expanduser()
        save_picture(curves(panels), path)
        console.print(f"The curves are in {path}", soft_wrap=True)
    else:
        console.print("There are no curves: they come from logger=csv.")


def _study_in(folders: list[Path], options: argparse.Namespace) -> StudyTable | None:
    if len(folders) > 1 or not is_a_study(folders[0]):
        return None
    from seqlab.study.stored import read_table  # SciPy is slow to import

    if options.tuned:
        log.warning("--tuned is not needed: each search of the study has chosen its settings.")
    return read_table(folders[0])


def _report_on_conditions(study: StudyTable, options: argparse.Namespace) -> None:
    digits = options.digits
    texts = {"csv": study.as_csv(), "markdown": study.as_markdown(digits)}
    texts["latex"] = study.as_latex(digits)
    targets = {name: target for name in FORMATS if (target := getattr(options, name))}
    for name, target in targets.items():
        _write(texts[name], target)
    console = Console(markup=False, emoji=False, highlight=False, stderr="-" in targets.values())
    if not console.stderr:
        show_study(console, study, digits)
    for condition in study.plan.conditions if options.errors else ():
        groups = [group for group in study.groups if group.labels["condition"] == condition.name]
        _show_mistakes(console, groups, [condition.test_metric], options.errors, None)


def show_study(console: Console, study: StudyTable, digits: int | None) -> None:
    if not study.has_conditions:
        return show_table(console, *study.as_report(), digits)
    _show_rows(console, [[*map(printable, row)] for row in study.as_rows(digits)])
    sizes = f", by {study.plan.along_name}" if study.plan.along_name else ""
    note = (
        f"{study.what_is_shown()}{sizes}. * marks a significant difference from {study.baseline}."
    )
    console.print(printable(f"Mean ± standard deviation of {note}"), soft_wrap=True)


def _table(
    folders: list[Path], study: StudyTable | None, options: argparse.Namespace
) -> tuple[list[Group], list[str], Comparison | None]:
    comparison = None
    if study:
        tested = list(dict.fromkeys(condition.test_metric for condition in study.plan.conditions))
        groups, metrics = study.groups, choose_metrics(study.groups, options.metrics or tested)
        if metrics == tested and not study.has_conditions:
            _, _, comparison = study.as_report()
    else:
        runs = find_runs(folders)
        if options.tuned:
            _refuse_runs_of_a_study(runs)
        groups = tuned_groups(runs, options.tuned) if options.tuned else checked(grouped(runs))
        metrics = choose_metrics(groups, options.metrics)
    if options.baseline:
        from seqlab.reports.comparison import compare, find_baselines

        comparison = compare(groups, find_baselines(groups, options.baseline), metrics)
    return groups, metrics, comparison


def _refuse_runs_of_a_study(runs: list[Run]) -> None:
    """Each of its searches has its own seed and its own winner, which --tuned would mix up."""
    for run in runs:
        if study := next(filter(is_a_study, run.folder.resolve().parents), None):
            raise InputError(
                f"{run.folder} belongs to a study, which has tuned its settings itself: run "
                f"seqlab-report {study}"
            )


def _write(text: str, target: str) -> None:
    if target == "-":
        text = text.removeprefix("\ufeff")
        print(printable(text.replace("\r\n", "\n")) if sys.stdout.isatty() else text, end="")
    else:
        with replacing(Path(target).expanduser()) as draft:
            draft.write_text(text, encoding="utf-8", newline="")


def show_table(
    console: Console,
    groups: Sequence[Group],
    metrics: Sequence[str],
    comparison: Comparison | None,
    digits: int | None,
) -> None:
    """A few metrics at a time, so that no figure is cut to fit the terminal."""
    step = 1 if comparison else 3
    for first in range(0, len(metrics) or 1, step):
        part = metrics[first : first + step]
        _show_rows(console, tables.rows(groups, part, printable, "±", comparison, digits))


def _show_rows(console: Console, rows: list[list[str]]) -> None:
    table, width = Table(*rows[0], box=None), console.width
    for row in rows[1:]:
        table.add_row(*row)
    console.width = max(width, sum(max(map(len, cells)) + 2 for cells in zip(*rows, strict=True)))
    console.print(table, "")
    console.width = width


def _show_mistakes(
    console: Console,
    groups: Sequence[Group],
    metrics: Sequence[str],
    count: int,
    comparison: Comparison | None,
) -> None:
    from seqlab.reports.mistakes import listings

    def cell(value: Any) -> str:
        text = f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())
        return printable(text if len(text) <= 200 else f"{text[:200]} …")

    baselines = comparison.baselines if comparison else []
    for title, columns, rows in listings(groups, metrics, count, baselines):
        console.print(f"\n{printable(title)}", soft_wrap=True)
        if rows:
            table = Table(*(Column(name, overflow="fold") for name in columns))
            for row in rows:
                table.add_row(*map(cell, row))
            console.print(table)

"""Read the campaign's file, do what the command asks for, and print the answer."""

import json
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from rich.console import Console

from seqlab.cli.main import JobRunner
from seqlab.cli.study.run import read_file
from seqlab.cli.tries.finish import finish
from seqlab.cli.tries.referee import Referee
from seqlab.errors import InputError
from seqlab.outputs.files import locked
from seqlab.outputs.pictures import save_picture
from seqlab.outputs.terminal import printable
from seqlab.study.plan import validated
from seqlab.tries import display
from seqlab.tries.campaign import Campaign
from seqlab.tries.ledger import DIFF, FIGURE, LEDGER, Ledger, folder_of

Answer = tuple[list[str], dict[str, Any]]  # the lines to print, and the object for --json


def run(options: Namespace, runner: JobRunner) -> None:
    campaign = _read_campaign(options.file, options.overrides)
    folder = Path(campaign.output).expanduser().resolve()
    console = Console(markup=False, emoji=False, highlight=False)
    if (options.log or options.finish) and not Ledger.read(folder).incumbents:
        raise InputError(f"There is no try in {folder} yet: check output, or run the first.")
    if options.log:
        lines, answer = _log(folder, console)
    else:
        with locked(folder / ".try.lock", "another try in this folder to end"):
            if options.finish:
                answer = finish(campaign, folder, runner.job)
                lines = [answer["summary"]]
            else:
                lines, answer = _try(campaign, folder, runner, options.note)
    for line in lines:
        console.print(printable(line), soft_wrap=True)
    if options.json:
        print(json.dumps(answer))


def _read_campaign(path: Path, overrides: list[str]) -> Campaign:
    content, _ = read_file(path, "output, common and metric")
    content["settings"] = []
    for override in overrides:
        key, _, value = override.partition("=")
        if key in ("output", "margin"):
            content[key] = value
        else:
            content["settings"].append(override)
    with suppress(KeyError, TypeError, ValueError):  # the file's check names a bad one
        content["margin"] = float(content["margin"])
    return validated(Campaign, content, path)


def _try(campaign: Campaign, folder: Path, runner: JobRunner, note: str) -> Answer:
    if not (folder / LEDGER).exists() and (folder / FIGURE).exists():
        raise InputError(f"The campaign would overwrite {folder / FIGURE}: name another output.")
    referee = Referee(campaign, folder, runner)
    entry, is_stored = referee.judge(note)
    lines = display.verdict_lines(referee.ledger, entry)
    if is_stored:
        lines.insert(0, "This code, with these settings and data, has been judged before.")
    else:
        save_picture(display.figure(referee.ledger), folder / FIGURE)
    diff = str(folder_of(folder, entry.number) / DIFF)
    return lines, display.as_object(referee.ledger, entry) | {"stored": is_stored, "diff": diff}


def _log(folder: Path, console: Console) -> Answer:
    ledger = Ledger.read(folder)
    if not console.is_terminal:
        console.width = 10_000  # one line for each try
    console.print(display.table(ledger))
    lines = [f"The figure is {folder / FIGURE}, and each change is in tries/N/{DIFF} beside it."]
    tries = [display.as_object(ledger, entry) for entry in ledger.tries]
    summary = [ledger.final["summary"]] if ledger.final else []
    return summary + lines, {"tries": tries, "final": ledger.final}

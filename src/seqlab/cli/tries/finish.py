"""seqlab-try --finish: the first incumbent against the last, on the test split, once."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from seqlab.cli.composing.quoting import literal, quote_text
from seqlab.errors import InputError
from seqlab.outputs.files import read_json
from seqlab.reports.runs import Run
from seqlab.runs.files_read import described, disagreements
from seqlab.runs.folder import runs_beside
from seqlab.runs.job import Job
from seqlab.runs.status import edits_since, read_code, read_status
from seqlab.settings.code import listed
from seqlab.settings.compare import differences, is_for_hydra
from seqlab.settings.redaction import HIDDEN, redact_text
from seqlab.study.alike import check_plain_test_rows
from seqlab.study.grid import Grid, column_of_runs
from seqlab.tries import sources, validation
from seqlab.tries.campaign import Campaign
from seqlab.tries.display import gain_text
from seqlab.tries.ledger import LOG, VERSION, Ledger, Try, folder_of
from seqlab.tries.rule import INCUMBENT_RUNS

SEEDS = range(10**9 + 1, 10**9 + 1 + INCUMBENT_RUNS)  # which no try has had


def finish(campaign: Campaign, folder: Path, job: Job) -> dict[str, Any]:
    ledger, condition = Ledger.read(folder), campaign.condition
    if ledger.final:
        return ledger.final
    first, *later = ledger.incumbents
    if not later:
        raise InputError("No try has been kept, so there is nothing to test against the first.")
    if condition.validation_metric != ledger.metric:
        raise validation.refusal(f"The metric, which was {ledger.metric},")
    ends = {"first": first, "last": later[-1]}
    finals = {x: _final_runs(campaign, folder, ends[x], folder / "final" / x, job) for x in ends}

    column, pair = column_of_runs(condition, ledger.direction, finals), ("last", "first")
    found, verdict = Grid([column], [pair], campaign.margin, average=False).findings[pair, ""]
    gain, sign = ledger.sign * found.diff, ledger.sign
    low, high = sorted(sign * x for x in found[1:3]) if found.p is not None else (None, None)  # type: ignore[operator]
    means = {name: float(scores.mean()) for name, scores in column.scores.items()}
    tries = sum(entry.verdict is not None for entry in ledger.tries) - 1
    summary = (
        f"On the test split, try {later[-1].number} against the first incumbent: {verdict}. "
        f"{condition.test_metric} is {means['last']:.4g} against {means['first']:.4g}, over "
        f"{len(SEEDS)} fresh seeds each. The gain is {gain_text(gain, low, high)}, and on "
        f"validation it was {sign * (later[-1].mean - first.mean):+.3g}. Tries before this test: "
        f"{tries}, of which {len(later)} were kept."
    )
    ledger.final = {"verdict": verdict, "gain": gain, "low": low, "high": high, "p": found.p}
    ledger.final |= means | {"tries": tries, "kept": len(later), "summary": summary}
    ledger.write(folder)
    return ledger.final


def _final_runs(campaign: Campaign, folder: Path, entry: Try, sweep: Path, job: Job) -> list[Run]:
    own = folder_of(folder, entry.number) / entry.runs[-1]
    if (status := read_status(own)) is None:
        raise InputError(f"The run in {own} is missing, and the final test is checked against it.")
    if status.data and validation.without_tests(status.data) == status.data:
        raise InputError("The data has no test split, and --finish needs one.")
    print(f"Training try {entry.number} again under {len(SEEDS)} seeds, in {sweep}", flush=True)
    _train(campaign, read_json(own.parent / VERSION), sweep, folder / LOG, job)

    metric, original = campaign.condition.test_metric, Run(own, status)
    runs = [Run(*x) for x in runs_beside(sweep / "0").items()]
    faults = {run.folder: _fault(run, original, metric) for run in runs}
    good = {run.status.seed: run for run in runs if not faults[run.folder]}
    if not good.keys() >= set(SEEDS):
        fault = next(filter(None, reversed(faults.values())), f"see {folder / LOG}")
        raise InputError(f"Try {entry.number} could not be tested as it was: {fault}.")
    check_plain_test_rows(good[SEEDS[0]])
    return [good[seed] for seed in SEEDS]


def _train(campaign: Campaign, version: dict[str, Any], sweep: Path, log: Path, job: Job) -> None:
    """In another process, which imports the incumbent's code in place of the working tree's."""
    given = quote_text(campaign.overrides)
    overrides = [*sources.with_known_secrets(version["overrides"], map(redact_text, given), given)]
    if hidden := [x.partition("=")[0] for x in overrides if HIDDEN in x]:
        raise InputError(f"{hidden[0]} looked like a secret and was not stored: give it again.")
    overrides += [*filter(is_for_hydra, given), f"seed={','.join(map(str, SEEDS))}", "test=true"]
    overrides += [
        f"hydra.sweep.dir={literal(str(sweep))}",
        "++hydra.hydra_logging.root.level=WARNING",
    ]

    copy = sweep.with_name(".sources")  # within the output, which a cluster's nodes can read
    shutil.rmtree(copy, ignore_errors=True)
    try:
        import_paths, config_dir = sources.restore_version(version, copy)
        code = f"from seqlab.cli.main import run; run('train', {job.project!r})"
        command = [sys.executable, "-P", "-c", code, "--multirun", *config_dir, *overrides]
        paths = os.pathsep.join(filter(None, [*import_paths, os.environ.get("PYTHONPATH")]))
        with log.open("ab") as file:
            subprocess.run(
                command,
                cwd=version["working_dir"],
                env=os.environ | {"PYTHONPATH": paths},
                stdout=file,
                stderr=file,
            )
    finally:
        shutil.rmtree(copy, ignore_errors=True)


def _fault(run: Run, original: Run, metric: str) -> str | None:
    """Why `run` is not the incumbent's `original` run under another seed, with a test score."""
    if run.metrics.get(metric) is None:
        return f"{run.folder} has no {metric}. {run.status.error or 'Check metric'}".rstrip(".")
    old, new = original.status, run.status
    for key in differences(*(validation.deciding(x.settings) for x in (old, new))):
        if key not in old.follow_seed:
            return f"the setting {key} has changed since"
    by_seed = "data.seed" in old.follow_seed
    rows = (validation.without_tests(x.drawn_from if by_seed else x.data) for x in (old, new))
    for name in [*differences(*rows), *differences(old.inputs, new.inputs)]:
        return f"the data of {name} has changed since, so put the earlier file back"
    for line in disagreements([original.files_read, run.files_read]):
        return f"{described(line)} has changed since, so put the earlier file back"
    if names := edits_since(original.folder, read_code(run.folder)):
        return f"the code of {listed(names)} could not be restored"
    return None

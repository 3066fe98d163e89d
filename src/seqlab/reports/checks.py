"""Warn of runs that make a table misleading, such as a repeated seed or changed code."""

import logging
from collections import Counter
from itertools import chain

from seqlab.reports.runs import Run
from seqlab.runs.status import read_code
from seqlab.settings.code import as_it_is_now, changed, listed

log = logging.getLogger(__name__)


def repeats_a_seed(runs: list[Run]) -> bool:
    seeds = [(run.status.seed, run.fold) for run in runs if run.status.state == "finished"]
    return len(set(seeds)) < len(seeds)


def check_repeats(name: str, runs: list[Run]) -> None:
    """For the runs of one group."""
    if repeats_a_seed(runs):
        log.warning("A seed occurs twice in %s, so its deviation is too small.", name)
    count = runs[0].status.settings.get("data.num_folds")
    done = Counter(run.fold for run in runs if run.status.state == "finished")
    by_fold = [done[fold] for fold in range(count)] if isinstance(count, int) else []
    if len(runs) > 1 and len(set(by_fold)) > 1:
        log.warning("The folds of %s have %s runs, so its mean is uneven.", name, by_fold)


def check_code(runs: list[Run]) -> None:
    codes = {run.folder: read_code(run.folder) for run in runs if run.status.state == "finished"}
    latest = {name: entry for code in codes.values() for name, entry in code.items()}
    if names := sorted({name for code in codes.values() for name in changed(code, latest)}):
        log.warning("These runs differ in their code: %s.", listed(names))
    if latest and (unknown := [folder for folder, code in codes.items() if not code]):
        log.warning("Some runs, such as %s, are from a release that recorded no code.", unknown[0])
    edits = {folder: changed(code, as_it_is_now(code)) for folder, code in codes.items()}
    if stale := [folder for folder, names in edits.items() if names]:
        log.warning(
            "%d of the %d runs, such as %s, are from other code than today's: %s changed since.",
            *(len(stale), len(codes), stale[0], listed(sorted({*chain(*edits.values())}))),
        )

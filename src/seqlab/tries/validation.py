"""Check that all tries are scored on the same validation rows, by the same code."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from seqlab.errors import InputError
from seqlab.outputs.files import read_json
from seqlab.reports.runs import Run
from seqlab.runs.scoring_record import changed_parts
from seqlab.runs.status import SCORING
from seqlab.settings.code import listed
from seqlab.settings.compare import Settings, within
from seqlab.settings.rules import ABOUT_LOADING
from seqlab.tries.ledger import Ledger

Parts = dict[str, str | None]
ROW_LIMITS = "trainer.limit_val_batches", "trainer.overfit_batches", "trainer.fast_dev_run"


class Refusal(InputError):
    """The try cannot be compared with the incumbent."""


def refusal(what: str) -> Refusal:
    return Refusal(
        f"{what} has changed, so this try cannot be compared with the incumbent: undo that, or "
        "start another campaign with a new output."
    )


def deciding(settings: Settings) -> Settings:
    """Those that make a try what it is."""
    others = "seed", "test", "tags", "logger", "trainer.enable_progress_bar", *ABOUT_LOADING
    return {key: value for key, value in settings.items() if not within(key, *others)}


def without_tests(splits: Mapping[str, Any]) -> dict[str, Any]:
    return {name: rows for name, rows in splits.items() if not name.startswith("test")}


def check_splits(ledger: Ledger, splits: Mapping[str, Any]) -> None:
    """Before any run, for a task. A plain module's rows are known only from its runs."""
    for name, digest in _of_splits(splits).items():
        if ledger.rows.get(name) not in (None, digest):
            raise refusal(name)


def check_run(ledger: Ledger, run: Run) -> None:
    if (scoring := _scoring(run)) and (names := changed_parts(ledger.scoring, scoring)):
        raise refusal(f"The code that scores the validation rows ({listed(names)})")
    if run.status.state != "finished" or not ledger.rows:
        return
    found = _rows(run) | _sources_of_rows(run)
    for name, digest in ledger.rows.items():
        if digest not in (None, found.get(name, "null")):
            raise refusal(name)


def shared_by(runs: Sequence[Run]) -> tuple[Parts, Parts]:
    """The first incumbent's rows and scoring code, which every try has to have."""

    def shared(parts_of: Callable[[Run], dict[str, str]]) -> Parts:
        found = [*map(parts_of, runs)]
        values = {name: {own.get(name) for own in found} for parts in found for name in parts}
        return {name: own.pop() if len(own) == 1 else None for name, own in values.items()}

    rows = shared(_rows)
    is_unseen = not (
        runs[0].status.data or runs[0].scored_rows.get("validation", {}).get("columns")
    )
    if is_unseen or None in rows.values():  # as with a split that follows the seed
        rows |= shared(_sources_of_rows)
    return rows, shared(_scoring)


def ignore_their_seeds(runs: Sequence[Run]) -> bool:
    outcomes = [(read_json(run.folder / SCORING).get("weights"), run.metrics) for run in runs]
    return len(outcomes) > 1 and all(outcome == outcomes[0] for outcome in outcomes)


def _scoring(run: Run) -> dict[str, str]:
    return dict(read_json(run.folder / SCORING).get("scoring", {}))


def _rows(run: Run) -> dict[str, str]:
    """Each name begins a sentence of a refusal."""
    found = {f"The setting {key}": str(run.status.settings.get(key)) for key in ROW_LIMITS}
    if batches := run.scored_rows.get("validation"):
        found["The number of validation rows"] = str(batches["rows"])
        for number, digest in enumerate(batches["columns"], start=1):
            found[f"Column {number} of the validation batches"] = digest
    return found | _of_splits(run.status.data)


def _of_splits(splits: Mapping[str, Any]) -> dict[str, str]:
    scored = {name: rows for name, rows in without_tests(splits).items() if name != "train"}
    return {f"The {name} split": rows["sha256"] for name, rows in scored.items()}


def _sources_of_rows(run: Run) -> dict[str, str]:
    """What the rows are made from. This stands for rows that differ from seed to seed."""
    status, found = run.status, {}
    for key, value in status.settings.items():
        if within(key, "data") and not key.endswith(("batch_size", "num_workers")):
            found[f"The setting {key}"] = str(value)
    found |= {f"The source of the {x} split": digest for x, digest in status.drawn_from.items()}
    read = (line for line in run.files_read.values() if line.digest and not line.is_own)
    return found | {f"The data in {line.relative or line.path}": str(line.digest) for line in read}

"""status.json: which run a folder holds, and how far it has come."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from seqlab.errors import InputError, brief
from seqlab.outputs.files import read_json, write_json
from seqlab.runs.job import new_id
from seqlab.settings.code import Code, edited, release_of
from seqlab.settings.compare import Settings
from seqlab.settings.migration import FORMAT_VERSION, upgrade_code, upgrade_status

STATUS, CODE, DETAILS = "status.json", "code.json", "metric_details.json"
RESAMPLED, SCORED_ROWS, COST = "resampled_scores.json", "scored_rows.json", "cost.json"
SCORING = "scoring.json"


@dataclass(frozen=True)
class Status:
    settings: Settings  # as they were asked for: a seed that was left open is null here
    data: dict[str, Any]  # each split's fingerprint
    overrides: list[str] = field(default_factory=list)
    seed: int | None = None
    id: str = field(default_factory=new_id)  # also wandb's
    launch: str = ""
    state: Literal["running", "interrupted", "failed", "finished"] = "running"
    error: str | None = None
    inputs: dict[str, str] = field(default_factory=dict)  # by setting, the digest of what it names
    job_name: str = ""  # Hydra's, within the launch
    seconds: float = 0.0  # of training and scoring, over all launches that were not killed
    follow_seed: list[str] = field(default_factory=list)  # the settings that are made from ${seed}
    drawn_from: dict[str, str] = field(default_factory=dict)  # by split, the digest of its source
    format_version: int = FORMAT_VERSION  # under which the run was started


def read_status(folder: Path) -> Status | None:
    path = folder / STATUS
    if not path.is_file():
        return None
    try:
        return Status(**upgrade_status(json.loads(path.read_bytes()), path))
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"{path} is not a run's status ({brief(error)}): move it away.") from error


def write_status(folder: Path, status: Status) -> None:
    write_json(folder / STATUS, asdict(status))


def read_code(folder: Path) -> Code:
    """Empty for a run that did not record it."""
    code = read_json(folder / CODE)
    if release_of(code) is None and (status := read_status(folder)):
        return upgrade_code(code, status.format_version)
    return code


def edits_since(folder: Path, code: Code) -> list[str]:
    """The modules in which `code` is an edit of that of the run in `folder`."""
    after_upgrade = read_json(_code_after_upgrade(folder, code))
    return sorted({*edited(read_code(folder), code), *edited(after_upgrade, code)})


def note_upgrade(folder: Path, code: Code) -> None:
    """Keep the code under which another release first met the run, so that a later edit counts."""
    path = _code_after_upgrade(folder, code)
    if release_of(read_code(folder)) != release_of(code) and not path.exists():
        write_json(path, code)


def _code_after_upgrade(folder: Path, code: Code) -> Path:
    return folder / f"code.{release_of(code)}.json"


def read_metrics(folder: Path) -> dict[str, float | None]:
    metrics: dict[str, float | None] = json.loads((folder / "metrics.json").read_bytes())
    return metrics


def read_details(folder: Path) -> dict[str, dict[str, str]]:
    """By figure: its "direction" and its "signature", where they are known."""
    return read_json(folder / DETAILS)


def signatures(details: dict[str, dict[str, str]]) -> list[str]:
    return [f"{name}: {x['signature']}" for name, x in details.items() if "signature" in x]

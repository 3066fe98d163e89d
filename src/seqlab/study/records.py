"""Store a plan before its first job, and again before it reaches the test split."""

import hashlib
import json
from pathlib import Path

from seqlab.errors import InputError
from seqlab.outputs.files import read_json, write_json
from seqlab.settings.compare import map_texts
from seqlab.settings.migration import version_of_study
from seqlab.settings.redaction import redact_text
from seqlab.study.folder import PLAN, TESTED
from seqlab.study.plan import Plan
from seqlab.study.results import FILES, Search


def for_its_folder(plan: Plan, folder: Path) -> Plan:
    """A study goes on under the format that it was started in."""
    if not (stored := read_json(folder / PLAN)):
        return plan
    return plan.started_under(version_of_study(stored, folder / PLAN))


def store_plan(folder: Path, plan: Plan) -> None:
    if not (folder / PLAN).exists() and (own := [x for x in FILES if (folder / x).exists()]):
        raise InputError(f"The study would overwrite {folder / own[0]}: name another output.")
    content = map_texts(plan.model_dump(), redact_text)
    write_json(folder / PLAN, content | {"format_version": plan.format_version})


def record_test(folder: Path, plan: Plan, searches: dict[str, Search]) -> int:
    """Returns how many plans have reached the test split, with this one.

    Edited code, configs or data make new trials, and so a new plan. Another launcher does not.
    """
    record = plan.model_dump(exclude={"output"})
    record["common"] = [x for x in plan.common if not x.lstrip("+").startswith("hydra")]
    record["chosen"] = {name: [x.overrides for x in own.finals] for name, own in searches.items()}
    record["trial_ids"] = {name: [x.status.id for x in own.runs] for name, own in searches.items()}
    digest = hashlib.sha256(json.dumps(record).encode()).hexdigest()[:16]
    write_json(folder / TESTED / f"{digest}.json", map_texts(record, redact_text))
    return len(list((folder / TESTED).glob("*.json")))

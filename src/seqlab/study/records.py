"""Store a plan before its first job, and again before it reaches the test split."""

import hashlib
import json
from pathlib import Path

from seqlab.errors import InputError
from seqlab.outputs.files import read_json, write_json, write_text
from seqlab.runs.job import Job
from seqlab.runs.provenance import record_provenance
from seqlab.settings.compare import map_texts
from seqlab.settings.migration import version_of_study
from seqlab.settings.redaction import redact_text
from seqlab.study.folder import PLAN, SOURCE, TESTED
from seqlab.study.plan import Plan, Searches
from seqlab.study.results import FILES


def for_its_folder(plan: Plan, folder: Path) -> Plan:
    """A study goes on under the format that it was started in."""
    if not (stored := read_json(folder / PLAN)):
        return plan
    return plan.started_under(version_of_study(stored, folder / PLAN))


def store_plan(folder: Path, plan: Plan, source: str, job: Job) -> None:
    """With `source`, the text of the study's file, and with the project's commit and diff."""
    if not (folder / PLAN).exists() and (own := [x for x in FILES if (folder / x).exists()]):
        raise InputError(f"The study would overwrite {folder / own[0]}: name another output.")
    write_json(folder / PLAN, plan.as_stored() | {"format_version": plan.format_version})
    copy = folder / SOURCE
    if not (copy.exists() and copy.read_text(encoding="utf-8") == source):  # it may be that file
        write_text(copy, redact_text(source))
    record_provenance(folder, job)


def record_test(folder: Path, plan: Plan, searches: Searches) -> int:
    """Returns how many plans have reached the test split, with this one.

    Edited code, configs or data make new trials, and so a new plan. Another launcher does not.
    """
    unstored = plan.model_dump().keys() - plan.as_stored().keys()
    record = plan.model_dump(exclude={"output", "keep_trial_weights", *unstored})
    record["common"] = [x for x in plan.common if not x.lstrip("+").startswith("hydra")]
    named = {"/".join(filter(None, cell)): search for cell, search in searches.items()}
    record["chosen"] = {name: [x.overrides for x in own.finals] for name, own in named.items()}
    record["trial_ids"] = {name: [x.status.id for x in own.runs] for name, own in named.items()}
    digest = hashlib.sha256(json.dumps(record).encode()).hexdigest()[:16]
    write_json(folder / TESTED / f"{digest}.json", map_texts(record, redact_text))
    return len(list((folder / TESTED).glob("*.json")))

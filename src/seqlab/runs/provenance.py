"""Record where a run came from: the command, the code, the packages, the data and the seed."""

import platform
import shlex
import shutil
from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib.metadata import distributions
from itertools import count
from pathlib import Path
from typing import Any

from seqlab.outputs.files import replacing, write_json
from seqlab.runs.git_diff import git_state
from seqlab.runs.job import Job
from seqlab.runs.origin import Origin, find_origin
from seqlab.settings.migration import RELEASE
from seqlab.settings.project import package_folder
from seqlab.settings.redaction import redact_text


def record_provenance(folder: Path, job: Job, **facts: Any) -> None:
    """Each further launch in the same folder gets files of its own, numbered from 2."""
    suffixes = (f".{number}" if number > 1 else "" for number in count(1))
    suffix = next(x for x in suffixes if not (folder / f"provenance{x}.json").exists())
    git, diff = _git_state_of_launch(job.project, job.launch)
    if diff:
        with replacing(folder / f"git{suffix}.diff") as draft:
            draft.write_bytes(diff)
    record = {
        "command": shlex.join(map(redact_text, job.command)),
        "overrides": [*map(redact_text, job.overrides)],
        "working_dir": str(Path.cwd()),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        **facts,
        "seqlab": _seqlab_of_launch(job.launch),
        "git": git,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "packages": _packages(),
    }
    write_json(folder / f"provenance{suffix}.json", record)


@lru_cache(maxsize=1)
def _git_state_of_launch(project: str | None, launch: str) -> tuple[dict[str, Any] | None, bytes]:
    """`launch` is only the cache's key: all jobs of one launch run the code that it loaded."""
    package = package_folder(project) if project else Path(__file__).parent
    return git_state(package) or git_state(Path.cwd()) or (None, b"")


@lru_cache(maxsize=1)
def _seqlab_of_launch(launch: str) -> dict[str, Any]:
    """In a thin project, "git" is the project's. The commit is None for a wheel."""
    origin = find_origin() if shutil.which("git") else Origin(None)
    return {"version": RELEASE, "commit": origin.commit, "dirty": origin.has_edits}


@cache
def _packages() -> dict[str, str]:
    found = (x.metadata for x in distributions())  # x.name and x.version would each parse the file
    return dict(sorted((x["Name"], x["Version"]) for x in found if x["Name"]))

"""Record where a run came from: the command, the code, the packages, the data and the seed."""

import platform
import shlex
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import distributions
from itertools import count
from pathlib import Path
from typing import Any

from seqlab.outputs.files import replacing, write_json
from seqlab.runs.git_diff import git_state
from seqlab.runs.job import Job
from seqlab.runs.redaction import redact_text
from seqlab.settings.project import package_folder


def record_provenance(folder: Path, job: Job, **facts: Any) -> None:
    """Each further launch in the same folder gets files of its own, numbered from 2."""
    suffixes = (f".{number}" if number > 1 else "" for number in count(1))
    suffix = next(x for x in suffixes if not (folder / f"provenance{x}.json").exists())
    package = package_folder(job.project) if job.project else Path(__file__).parent
    git, diff = git_state(package) or git_state(Path.cwd()) or (None, b"")
    if diff:
        with replacing(folder / f"git{suffix}.diff") as draft:
            draft.write_bytes(diff)
    record = {
        "command": shlex.join(map(redact_text, job.command)),
        "overrides": [*map(redact_text, job.overrides)],
        "working_dir": str(Path.cwd()),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        **facts,
        "git": git,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "packages": _packages(),
    }
    write_json(folder / f"provenance{suffix}.json", record)


@cache
def _packages() -> dict[str, str]:
    return dict(sorted((x.name, x.version) for x in distributions() if x.name))

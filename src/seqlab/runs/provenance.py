"""Record where a run came from: the command, the code, the packages, the data and the seed."""

import platform
import shlex
import shutil
import subprocess
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import distributions
from itertools import count
from pathlib import Path
from typing import Any

from seqlab.outputs.files import write_json, write_text
from seqlab.runs.job import Job
from seqlab.runs.redaction import redact_text
from seqlab.settings.project import package_folder

_PRIVATE = [f":(top,exclude,glob)**/{x}" for x in (".env*", "*.env", ".netrc", "*.pem", "*.key")]
_NEW_CODE = [":(top,glob)**/*.py", ":(top,glob)**/configs/**/*.yaml"]
MOST_NEW_FILES = 200  # more than that is an environment that git was not told to ignore


def record_provenance(folder: Path, job: Job, **facts: Any) -> None:
    """Each further launch in the same folder gets files of its own, numbered from 2."""
    suffixes = (f".{number}" if number > 1 else "" for number in count(1))
    suffix = next(x for x in suffixes if not (folder / f"provenance{x}.json").exists())
    package = package_folder(job.project) if job.project else Path(__file__).parent
    git, diff = _code(package) or _code(Path.cwd()) or (None, "")
    if diff:
        write_text(folder / f"git{suffix}.diff", redact_text(diff))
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


def _code(folder: Path) -> tuple[dict[str, Any], str] | None:
    """The commit that `folder` has checked out, and all that differs from it."""
    commit = shutil.which("git") and _git(folder, "rev-parse", "-q", "--verify", "HEAD")
    if not commit:
        return None
    top = Path(_git(folder, "rev-parse", "--show-toplevel").strip())
    plain = "diff", "--no-color", "--no-ext-diff"
    diff = _git(top, *plain, "HEAD", "--", ":/", *_PRIVATE)
    new = _git(top, "ls-files", "-z", "--others", "--exclude-standard", "--", *_NEW_CODE)
    for name in new.split("\0")[:-1][:MOST_NEW_FILES]:
        diff += _git(top, *plain, "--no-index", "--", "/dev/null", name)
    return {"commit": commit.strip(), "dirty": bool(diff)}, diff


def _git(folder: Path, *arguments: str) -> str:
    command = ["git", "-C", str(folder), *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace").stdout


@cache
def _packages() -> dict[str, str]:
    return dict(sorted((x.name, x.version) for x in distributions() if x.name))

"""A repository's commit, and its uncommitted changes as a patch that `git apply` takes."""

import logging
import shutil
import subprocess
from pathlib import Path
from typing import Any

from seqlab.settings.redaction import redact_code, redact_text

log = logging.getLogger(__name__)

MOST_NEW_FILES = 200  # more than that is an environment that git was not told to ignore
_PRIVATE = [f":(top,exclude,glob)**/{x}" for x in (".env*", "*.env", ".netrc", "*.pem", "*.key")]
_NEW_CODE = [":(top,glob)**/*.py", ":(top,glob)**/configs/**/*.yaml"]
# In these files a value needs no quotes, as in `password: hunter2`.
_UNQUOTED = {"", ".yaml", ".yml", ".sh", ".sbatch", ".slurm", ".ini", ".cfg", ".conf", ".txt"}
# The user's git settings must not change the patch. One line of context shows little else.
_DIFF = ["diff", "--binary", "--unified=1", "--src-prefix=a/", "--dst-prefix=b/", "--no-renames"]
_DIFF += ["--no-color", "--no-ext-diff", "--no-textconv", "--submodule=short"]


def git_state(folder: Path) -> tuple[dict[str, Any], bytes] | None:
    """The record for provenance.json, and the patch. None outside a repository."""
    commit = shutil.which("git") and _git(folder, "rev-parse", "-q", "--verify", "HEAD")
    if not commit:
        return None
    top = Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n"))
    changed = _git(top, *_DIFF, "--name-only", "-z", "HEAD", "--", ":/", *_PRIVATE).split("\0")[:-1]
    new = _git(top, "ls-files", "-z", "--others", "--exclude-standard", "--", *_NEW_CODE)
    added = new.split("\0")[:-1]
    patches = {x: _git(top, *_DIFF, "HEAD", "--", f":(literal){x}") for x in changed}
    for name in added[:MOST_NEW_FILES]:
        patches[name] = _git(top, *_DIFF, "--no-index", "--", "/dev/null", name)

    kept = {name: _without_secrets(patch, name) for name, patch in patches.items()}
    record: dict[str, Any] = {"commit": commit.strip(), "dirty": bool(patches)}
    if incomplete := [name for name in patches if kept[name] != patches[name]]:
        log.warning("git.diff lacks a secret, or the lines around one, in %s.", incomplete)
    if incomplete := incomplete + added[MOST_NEW_FILES:]:
        record["incomplete"] = [x.encode(errors="replace").decode() for x in incomplete]
    return record, "".join(kept.values()).encode(errors="surrogateescape")


def _without_secrets(patch: str, name: str) -> str:
    """Empty if a secret is in a line that has to match the commit, or spans several lines."""
    hide = redact_text if Path(name).suffix in _UNQUOTED else redact_code
    header, start, body = patch.partition("\n@@")
    lines, hidden = (start + body).split("\n"), hide(start + body).split("\n")
    changed = (line for line, new in zip(lines, hidden, strict=False) if line != new)
    if len(lines) != len(hidden) or not all(x.startswith(("+", "@@")) for x in changed):
        return ""
    return header + "\n".join(hidden)


def _git(folder: Path, *arguments: str) -> str:
    """Every byte is kept: a file may have carriage returns, or another encoding."""
    output = subprocess.run(["git", "-C", str(folder), *arguments], capture_output=True).stdout
    return output.decode(errors="surrogateescape")

"""Where a run came from: the command, the packages, seqlab's origin, the commit and its diff."""

import json
import logging
import os
import platform
import re
import shlex
import shutil
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from seqlab.errors import InputError
from seqlab.outputs.files import replacing, write_json
from seqlab.runs.job import Job
from seqlab.settings.migration import RELEASE
from seqlab.settings.project import package_folder
from seqlab.settings.redaction import redact_code, redact_text

log = logging.getLogger(__name__)


PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the few files that a thin project needs from outside the package.
CHECKOUT = None if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]

MOST_NEW_FILES = 200  # more than that is an environment that git was not told to ignore
_PRIVATE = [f":(top,exclude,glob)**/{x}" for x in (".env*", "*.env", ".netrc", "*.pem", "*.key")]
_NEW_CODE = [":(top,glob)**/*.py", ":(top,glob)**/configs/**/*.yaml"]
# In these files a value needs no quotes, as in `password: hunter2`.
_UNQUOTED = {"", ".yaml", ".yml", ".sh", ".sbatch", ".slurm", ".ini", ".cfg", ".conf", ".txt"}
# The user's git settings must not change the patch. One line of context shows little else.
_DIFF = ["diff", "--binary", "--unified=1", "--src-prefix=a/", "--dst-prefix=b/", "--no-renames"]
_DIFF += ["--no-color", "--no-ext-diff", "--no-textconv", "--submodule=short"]


def record_provenance(folder: Path, job: Job, **facts: Any) -> None:
    """Each further launch in the same folder gets files of its own, numbered from 2."""
    suffixes = (f".{number}" if number > 1 else "" for number in count(1))
    suffix = next(end for end in suffixes if not (folder / f"provenance{end}.json").exists())
    repository, diff = state_of_project(job)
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
        "git": repository,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "packages": _packages(),
    }
    write_json(folder / f"provenance{suffix}.json", record)


def state_of_project(job: Job) -> tuple[dict[str, Any] | None, bytes]:
    """The record "git" of provenance.json, and the uncommitted changes as a patch."""
    return _git_state_of_launch(job.project, tuple(job.config_folders[1:]), job.launch)


def short_commit(commit: str | None, has_edits: bool) -> str:
    """As in 3f2a1bc+edits."""
    return (commit or "")[:7] + ("+edits" if has_edits else "")


@lru_cache(maxsize=1)
def _git_state_of_launch(
    project: str | None, users_configs: tuple[Path, ...], launch: str
) -> tuple[dict[str, Any] | None, bytes]:
    """`launch` is only the cache's key: all jobs of one launch run the code that it loaded."""
    own = [package_folder(project)] if project else [*users_configs, Path(__file__).parent]
    return next(filter(None, map(git_state, [*own, Path.cwd()])), (None, b""))


@lru_cache(maxsize=1)
def _seqlab_of_launch(launch: str) -> dict[str, Any]:
    """In a thin project, "git" is the project's. The commit is None for a wheel."""
    origin = find_origin() if shutil.which("git") else Origin(None)
    return {"version": RELEASE, "commit": origin.commit, "dirty": origin.has_edits}


@cache
def _packages() -> dict[str, str]:
    # A distribution's `name` and `version` would each parse its file again.
    found = (distribution.metadata for distribution in metadata.distributions())
    return dict(sorted((about["Name"], about["Version"]) for about in found if about["Name"]))


# Which seqlab is running: its git URL and commit, or the wheel that it was installed from


class Origin(NamedTuple):
    url: str | None  # None if pip found the wheel by its name, and so kept no record
    commit: str | None = None
    has_edits: bool = False  # files differ from that commit
    clone: Path | None = None  # on this machine, with that commit

    @property
    def pin(self) -> str | None:
        """What follows `seqlab @` in a requirement."""
        if not self.commit:
            return self.url
        # An older pip refuses a git URL without a host.
        return f"git+{self.url}@{self.commit}".replace("+file:///", "+file://localhost/")


def find_origin() -> Origin:
    if CHECKOUT:
        return _of_folder(CHECKOUT)
    (installed,) = metadata.distributions(name="seqlab", path=[str(PACKAGE.parent)])
    record = json.loads(installed.read_text("direct_url.json") or "{}")  # PEP 610
    if "vcs_info" in record:
        return Origin(record["url"], record["vcs_info"]["commit_id"])
    if "dir_info" in record:
        return _of_folder(Path(url2pathname(urlsplit(record["url"]).path)))
    digest = record.get("archive_info", {}).get("hashes", {}).get("sha256")
    return Origin(f"{record['url']}#sha256={digest}" if digest else record.get("url"))


def _of_folder(folder: Path) -> Origin:
    """A remote that has the commit, since others can install from there. Otherwise the folder."""
    commit = (folder / ".git").exists() and git_or_none(folder, "rev-parse", "--verify", "HEAD")
    if not commit:
        return Origin(folder.as_uri())
    names = "for-each-ref", "--contains", commit, "--format=%(refname:lstrip=2)", "refs/remotes"
    remotes = {branch.partition("/")[0] for branch in git(folder, *names).splitlines()}
    remote = "origin" if "origin" in remotes else min(remotes, default=None)
    address = remote and git_or_none(folder, "remote", "get-url", remote)
    has_edits = bool(git(folder, "status", "--porcelain", "--", "src", "configs"))
    return Origin(as_url(address or ".", folder), commit, has_edits, folder)


def as_url(address: str, folder: Path) -> str:
    """A git remote's address as pip takes it, without a password or a token."""
    if "://" in address:
        return re.sub(r"^(https?://)[^/]*@", r"\1", address)
    if scp_style := re.fullmatch(r"([^/:]{2,}):/?(.*)", address):  # git@host:path
        return f"ssh://{scp_style[1]}/{scp_style[2]}"
    return (folder / address).resolve().as_uri()


# The project's commit, and its uncommitted changes as a patch that `git apply` takes


def git_state(folder: Path) -> tuple[dict[str, Any], bytes] | None:
    """The record for provenance.json, and the patch. None outside a repository."""
    commit = shutil.which("git") and _raw_git(folder, "rev-parse", "-q", "--verify", "HEAD")
    if not commit:
        return None
    top = Path(_raw_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n"))
    changed = _file_names(top, *_DIFF, "--name-only", "-z", "HEAD", "--", ":/", *_PRIVATE)
    added = _file_names(top, "ls-files", "-z", "--others", "--exclude-standard", "--", *_NEW_CODE)
    patches = {name: _raw_git(top, *_DIFF, "HEAD", "--", f":(literal){name}") for name in changed}
    for name in added[:MOST_NEW_FILES]:
        patches[name] = _raw_git(top, *_DIFF, "--no-index", "--", "/dev/null", name)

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


# Running git


def _file_names(folder: Path, *arguments: str) -> list[str]:
    """From a command with -z, which ends each name with a null character."""
    return _raw_git(folder, *arguments).split("\0")[:-1]


def _raw_git(folder: Path, *arguments: str) -> str:
    """Every byte is kept: a file may have carriage returns, or another encoding."""
    output = subprocess.run(["git", "-C", str(folder), *arguments], capture_output=True).stdout
    return output.decode(errors="surrogateescape")


def git(folder: Path, *arguments: str, **variables: str) -> str:
    """What the command prints. `variables` are added to its environment."""
    done = subprocess.run(
        ["git", *arguments],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        encoding="utf-8",
    )
    if done.returncode:
        reason = " ".join((done.stderr or done.stdout).split())
        raise InputError(f"git {arguments[0]} failed in {folder}: {reason}")
    return done.stdout.strip()


def git_or_none(folder: Path, *arguments: str) -> str | None:
    with suppress(InputError):
        return git(folder, *arguments)
    return None

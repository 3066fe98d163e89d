"""Bring a project up to the seqlab that is running."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

from packaging.version import Version

from seqlab.errors import InputError
from seqlab.outputs.files import write_text
from seqlab.scaffold.git import git, git_or_none, identity
from seqlab.scaffold.origin import CHECKOUT, find_origin, our_version
from seqlab.scaffold.project import RECORD, write_copy

REQUIREMENT = re.compile(r"""(["']seqlab(?:\[[^\]]*\])? *@ *)[^"'\s]+""")


def change_pin(folder: Path, pin: str) -> str:
    """For a thin project. Returns what to tell the user."""
    file = folder / "pyproject.toml"
    text, count = REQUIREMENT.subn(lambda found: found[1] + pin, file.read_text("utf-8"))
    if not count:
        raise InputError(f'{file} has no dependency "seqlab @ URL": add "seqlab @ {pin}".')
    write_text(file, text)
    return f"pyproject.toml now pins {pin}. Next: make test"


def merge_changes(folder: Path) -> str:
    """For a full copy. Returns what to tell the user.

    A new copy is committed on top of the last one that was unedited, and git merges that commit.
    """
    if not (folder / RECORD).is_file():
        raise InputError(f"{folder} has no {RECORD}, and is no thin project: name a project.")
    if git(folder, "status", "--porcelain", "--untracked-files=no"):
        raise InputError(f"{folder} has changes that are not committed: commit them first.")
    record = json.loads((folder / RECORD).read_bytes())
    _refuse_older(record)
    base, author = _unedited_commit(folder, record["tree"]), identity(folder)
    with tempfile.TemporaryDirectory() as scratch:
        new = Path(scratch)
        write_copy(new, record["name"], record["keep"])
        if json.loads((new / RECORD).read_bytes())["tree"] == record["tree"]:
            return "The project has all our changes already."
        git(new, "commit", "--quiet", "--no-verify", "--message", "Copy", **identity(new))
        git(folder, "fetch", "--quiet", "--no-tags", scratch, "HEAD")
    message = f"Take the changes up to {find_origin().commit or our_version()}"
    commit = git(folder, "commit-tree", "FETCH_HEAD^{tree}", "-p", base, "-m", message, **author)
    try:
        return git(folder, "merge", "--no-ff", "--message", f"Merge {commit}", commit, **author)
    except InputError as error:
        if not (conflicts := git(folder, "diff", "--name-only", "--diff-filter=U").splitlines()):
            raise
        raise InputError(
            f"Both you and seqlab changed the same lines of {', '.join(conflicts)}: resolve the "
            "conflicts and commit, or undo the merge with `git merge --abort`."
        ) from error


def _refuse_older(record: dict[str, Any]) -> None:
    """Merging a seqlab that is older than the project's would undo fixes that it has."""
    is_older = Version(our_version()) < Version(record["version"])
    if CHECKOUT and record["commit"] and find_origin().commit:
        ancestry = "merge-base", "--is-ancestor", record["commit"], "HEAD"
        is_older = git_or_none(CHECKOUT, *ancestry) is None
    if is_older:
        raise InputError(
            f"The project has seqlab {record['commit'] or record['version']}, which this seqlab "
            "does not include: pull or install a later one."
        )


def _unedited_commit(folder: Path, tree: str) -> str:
    """With any other commit as its base, the merge would undo the user's edits."""
    for commit in git(folder, "log", "--full-history", "--format=%H", "--", RECORD).split():
        entries = git(folder, "ls-tree", commit).splitlines()
        others = [entry for entry in entries if not entry.endswith(f"\t{RECORD}")]
        if git(folder, "mktree", stdin="\n".join(others)) == tree:
            return commit
    raise InputError(
        f"No commit of {folder} has the files as seqlab-new wrote them, so git cannot tell your "
        "changes from ours. Update a clone whose history is complete, and was not squashed."
    )

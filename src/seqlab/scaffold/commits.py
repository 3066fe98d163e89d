"""Commit in a new project, also on a machine where git has no user."""

from contextlib import suppress
from pathlib import Path

from seqlab.errors import InputError
from seqlab.runs.provenance import git, git_or_none


def author_variables(folder: Path) -> dict[str, str]:
    """Variables that let git commit on a machine where no user.name is set."""
    if git_or_none(folder, "var", "GIT_COMMITTER_IDENT"):
        return {}
    roles, values = ("AUTHOR", "COMMITTER"), {"NAME": "seqlab-new", "EMAIL": ""}
    return {f"GIT_{role}_{key}": value for role in roles for key, value in values.items()}


def commit_all(folder: Path, message: str) -> bool:
    """Returns whether git did. A hook or a signing key may prevent it."""
    git(folder, "add", "--all")
    with suppress(InputError):
        git(folder, "commit", "--quiet", "--message", message, **author_variables(folder))
        return True
    return False

"""Run git in a project's folder."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from seqlab.errors import InputError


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

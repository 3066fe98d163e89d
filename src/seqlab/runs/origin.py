"""Which seqlab is running: its git URL and commit, or the wheel that it was installed from."""

import json
import re
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from seqlab.runs.git import git, git_or_none

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the few files that a thin project needs from outside the package.
CHECKOUT = None if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]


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

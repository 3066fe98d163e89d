"""The full copy: a clone with an `upstream` remote, less the families that are left out."""

import posixpath
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from seqlab.errors import InputError
from seqlab.outputs.files import filling, write_text
from seqlab.runs.provenance import Origin, git, git_or_none
from seqlab.scaffold.commits import author_variables, commit_all
from seqlab.scaffold.families import COMES_WITH, MODELS, check_kept, models_for
from seqlab.scaffold.thin import TEMPLATE


def write_full_copy(folder: Path, kept: Collection[str], origin: Origin) -> bool:
    """Returns whether git could commit."""
    check_kept(kept)
    if not (origin.url and origin.commit):
        raise InputError(
            "A full copy is a git clone, and this seqlab has no git history: run seqlab-new in a "
            "clone of it, or add --thin."
        )
    source = str(origin.clone or origin.url)
    models = models_for(kept)
    unwanted = tuple(f"src/seqlab/{x}" for x, users in COMES_WITH.items() if not users & models)
    with filling(folder) as draft:
        git(draft, "init", "--quiet", "--initial-branch", "main")
        git(draft, "remote", "add", "upstream", origin.url)
        git(draft, "fetch", "--quiet", "--update-shallow", source, origin.commit)
        git(draft, "reset", "--quiet", "--hard", "FETCH_HEAD")
        files = _files(draft, "HEAD")
        _remove(draft, _with_dependents(draft, {x for x in files if x.startswith(unwanted)}, files))
        first = next(name for name in MODELS if name in models)
        _replace(draft / "configs/train.yaml", "- model: lstm", f"- model: {first}")
        _replace(draft / "Makefile", "toy_seq2seq", MODELS[first].experiment)
        shutil.copy(TEMPLATE / "AGENTS.md.in", draft / "AGENTS.md")
        _replace(draft / "AGENTS.md", "__PACKAGE__", "seqlab")
        _replace(draft / "AGENTS.md", "__EXPERIMENT__", MODELS[first].experiment)
    return commit_all(folder, f"Start a project with {', '.join(kept)}")


def merge_upstream(folder: Path) -> str:
    """A git merge that does not bring back the files which the project has deleted."""
    is_seqlab = (folder / "src/seqlab").is_dir()
    if not (is_seqlab and git_or_none(folder, "remote", "get-url", "upstream")):
        raise InputError(
            f"{folder} is neither a thin project nor a clone of seqlab with an upstream remote: "
            "name a project. For a full copy of version 0.2, see CHANGELOG.md."
        )
    if git(folder, "status", "--porcelain", "--untracked-files=no"):
        raise InputError(f"{folder} has changes that are not committed: commit them first.")
    git(folder, "fetch", "--quiet", "--update-shallow", "upstream", "HEAD")
    commit = git(folder, "rev-parse", "FETCH_HEAD")
    if (base := git(folder, "merge-base", "HEAD", commit)) == commit:
        return "The project has all our changes already."
    ours, theirs, before = (_files(folder, x) for x in ("HEAD", commit, base))
    try:
        git(folder, "merge", "--no-ff", "--no-commit", commit, **author_variables(folder))
    except InputError:
        if not _conflicts(folder):
            raise
    _remove(folder, _with_dependents(folder, before - ours, theirs - before - ours))
    if conflicts := _conflicts(folder):
        raise InputError(
            f"Both you and seqlab changed the same lines of {', '.join(conflicts)}: resolve the "
            "conflicts and commit, or undo the merge with `git merge --abort`."
        )
    git(folder, "commit", "--message", f"Merge seqlab {commit}", **author_variables(folder))
    return f"Merged seqlab {commit}. Next: make test"


def _with_dependents(folder: Path, gone: set[str], others: set[str]) -> set[str]:
    """`gone`, and those of `others` that import or include one of them, directly or not."""
    readable = filter(re.compile(r"(?!examples/).*\.py|configs/.*\.yaml").fullmatch, others)
    needs = {x: _needs(x, (folder / x).read_text("utf-8")) for x in readable}
    while True:
        names = set(map(_name, gone))
        if not (found := {x for x, needed in needs.items() if needed & names} - gone):
            return gone
        gone = gone | found


def _name(path: str) -> str:
    """As in seqlab.models.t5 for a module, and model/t5 for a config."""
    if path.endswith(".py"):
        return re.sub(r"^src/|(/__init__)?\.py$", "", path).replace("/", ".")
    return re.sub(r"^configs/|\.yaml$", "", path)


def _needs(path: str, text: str) -> set[str]:
    """The names of the modules and configs without which a file does not work."""
    if path.endswith(".py"):
        imported = re.findall(r"^ *(?:from|import) ([\w.]+)", text, re.MULTILINE)
        return {*imported, _name(path).rpartition(".")[0]}
    chosen = re.findall(r"^  - (?:override )?/(\w+)\S*: (\w+)", text, re.MULTILINE)
    included = re.findall(r"^  - ([\w/]+)(?:@\S+)?$", text, re.MULTILINE)
    return {
        *re.findall(r"_target_: ([\w.]+)\.\w+", text),
        *map("/".join, chosen),
        *(posixpath.join(posixpath.dirname(_name(path)), x) for x in included),
    }


def _files(folder: Path, commit: str) -> set[str]:
    return set(git(folder, "ls-tree", "-rz", "--name-only", commit).split("\0")) - {""}


def _remove(folder: Path, paths: set[str]) -> None:
    if paths:
        git(folder, "--literal-pathspecs", "rm", "--force", "--ignore-unmatch", "--", *paths)


def _conflicts(folder: Path) -> list[str]:
    return git(folder, "diff", "--name-only", "--diff-filter=U").splitlines()


def _replace(file: Path, old: str, new: str) -> None:
    write_text(file, file.read_text("utf-8").replace(old, new))

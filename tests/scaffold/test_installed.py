"""Projects that are made by a clone, a wheel or a git URL, then installed and upgraded."""

import json
import os
import shlex
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from seqlab.scaffold.families import MODELS
from tests.families import needs_all_families
from tests.helpers import metrics
from tests.test_packaging import as_git_url, as_wheel, project, run  # noqa: F401

pytestmark = [pytest.mark.slow, needs_all_families]

UNWANTED = "PYTEST", "MAKE", "PYTHONPATH", "GIT_"
# Nobody's identity, as on a new machine.
CLEAN = {key: x for key, x in os.environ.items() if not key.startswith(UNWANTED)}
CLEAN |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
GIT = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"


def seqlab_new(source, *arguments):
    """`source` is a folder that holds the package."""
    command = sys.executable, "-c", "from seqlab.cli.new import main; main()", *arguments
    environment = CLEAN | {"PYTHONPATH": str(source)}
    return subprocess.run(command, env=environment, text=True, capture_output=True)


def made(source, *arguments):
    done = seqlab_new(source, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def borrow_packages(folder):
    """A new .venv that sees this one's packages, apart from seqlab, so pip has little to fetch."""
    run(sys.executable, "-m", "venv", folder / ".venv")
    (packages,) = folder.glob(".venv/lib/*/site-packages")
    ours = Path(sysconfig.get_path("purelib"))
    (packages / "hydra_plugins").mkdir()  # no link, since pip puts seqlab's plugins there
    for path in *ours.iterdir(), *ours.glob("hydra_plugins/hydra_*"):
        if "seqlab" not in path.name and not (link := packages / path.relative_to(ours)).exists():
            link.symlink_to(path)
    (folder / ".venv/bin/ruff").symlink_to(Path(sys.executable).with_name("ruff"))
    (folder / "constraints.txt").write_text("")  # which would replace the borrowed versions


def make(folder, *targets):
    return run("make", f"PYTHON={sys.executable}", *targets, cwd=folder, env=CLEAN)


def pin_of(folder):
    (pin,) = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"]
    return pin.removeprefix("seqlab @ ")


def commit_edit(folder, name, old, new):
    text = (folder / name).read_text()
    assert old in text
    (folder / name).write_text(text.replace(old, new, 1))
    run(*GIT, "commit", "--quiet", "--no-gpg-sign", "--message", "Edit", name, cwd=folder)
    return run("git", "rev-parse", "HEAD", cwd=folder).strip()


def tracked(folder):
    names = run("git", "ls-files", cwd=folder).splitlines()
    return {x: (folder / x).read_bytes() for x in names if x != "pyproject.toml"}


def test_a_clone_a_wheel_and_a_git_url_make_the_same_project(project, tmp_path):  # noqa: F811
    url, wheel = as_git_url(project), as_wheel(project)
    pin = f"{url}@{run('git', 'rev-parse', 'HEAD', cwd=project).strip()}"
    run("git", "clone", "--quiet", project, tmp_path / "clone")
    sources = {"clone": tmp_path / "clone/src"}
    for kind, package in {"url": url, "wheel": wheel}.items():
        sources[kind] = tmp_path / kind
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", sources[kind], package)
    labs = {kind: tmp_path / f"from {kind}" for kind in sources}
    for kind, source in sources.items():
        made(source, labs[kind], "--thin", "--name", "mylab", "--keep", ",".join(MODELS))
    assert pin_of(labs["clone"]) == pin_of(labs["url"]) == pin.replace("///", "//localhost/")
    assert pin_of(labs["wheel"]).startswith(f"{wheel.as_uri()}#sha256=")
    assert tracked(labs["clone"]) == tracked(labs["url"]) == tracked(labs["wheel"])

    borrow_packages(labs["wheel"])
    assert " passed" in make(labs["wheel"], "lint", "test")


def test_a_fix_arrives_in_a_thin_project(project, tmp_path, monkeypatch):  # noqa: F811
    as_git_url(project)
    lab = tmp_path / "mylab"
    made(project / "src", lab, "--thin", "--keep", "bow")
    borrow_packages(lab)
    commit_edit(lab, "src/mylab/models/bow.py", "super().__init__()", "super().__init__(); mine()")
    commit_edit(lab, "src/mylab/models/bow.py", "\nclass ", "def mine(): print('Mine')\nclass ")
    output = make(lab, "train")
    assert "Mine" in output and "Fixed" not in output
    folder = next(lab.glob("logs/train/runs/*"))
    assert metrics(folder)["test/acc"] > 0.9
    recorded = json.loads((folder / "provenance.json").read_text())["git"]["commit"]
    assert recorded == run("git", "rev-parse", "HEAD", cwd=lab).strip()

    fix = commit_edit(project, "src/seqlab/runs/train.py", '"seed=%d"', '"Fixed seed=%d"')
    made(project / "src", lab, "--update")
    assert pin_of(lab).endswith(f"@{fix}")
    output = make(lab, "train", "schemas")
    assert "Mine" in output and "Fixed" in output
    assert (lab / ".schemas/model/bow.json").exists()

    # From another folder, on two processes, and with the project's own data.
    command = lab / ".venv/bin/mylab-train", "data=custom", "trainer=ddp_sim", "hydra.run.dir=two"
    assert "Mine" in run(*command, "trainer.max_epochs=1", cwd=tmp_path, env=CLEAN)
    assert "mylab-eval" in run(lab / ".venv/bin/mylab-eval", "--help", cwd=tmp_path, env=CLEAN)
    monkeypatch.setenv("PYTHONPATH", str(lab / "src"))
    notebook = nbformat.read(lab / "notebooks/start.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": lab / "notebooks"}}).execute()
    assert "prediction" in str(notebook.cells[-1].outputs)


def test_uv_installs_a_thin_project_whose_edits_can_be_tried(project, tmp_path):  # noqa: F811
    """With the manual's commands, into an empty environment. uv does not read pip's settings."""
    uv = pytest.importorskip("uv").find_uv_bin()
    as_git_url(project)
    made(project / "src", lab := tmp_path / "mylab", "--thin", "--keep", "bow")
    environment = CLEAN | {"UV_PYTHON": sys.executable, "UV_CACHE_DIR": str(tmp_path / "cache")}
    environment |= {"UV_NATIVE_TLS": "1", "UV_FIND_LINKS": os.environ.get("PIP_FIND_LINKS", ".")}
    page = (project / "docs/new-project.md").read_text()
    create, install = (shlex.split(x)[1:] for x in page.splitlines() if x.startswith("uv "))
    run(uv, *create, cwd=lab, env=environment)
    environment |= {"UV_PYTHON": str(lab / ".venv/bin/python")}
    run(uv, *install, cwd=lab, env=environment)

    settings = "[experiment=toy_bow, data.train_size=64, trainer.max_epochs=1]"
    (lab / "try.yaml").write_text(f"output: logs/tries\ncommon: {settings}\nmetric: acc")
    output = run(lab / ".venv/bin/mylab-try", "try.yaml", "--json", cwd=lab, env=CLEAN)
    answer = json.loads(output.splitlines()[-1])
    assert answer["verdict"] == "baseline"
    assert answer["commit"] == run("git", "rev-parse", "HEAD", cwd=lab).strip()
    assert "seqlab-try try.yaml" in (lab / "AGENTS.md").read_text()

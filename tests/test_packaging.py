"""Install the project away from the checkout. Its dependencies come from this environment."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.helpers import metrics

pytestmark = pytest.mark.slow

RECIPES = {
    "experiment=toy_bow": ("test/acc", 0.9),
    "trainer.max_steps=2 trainer.limit_val_batches=1 test=false": ("val/loss", 0),
}


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture
def project(tmp_path):
    """A copy of what git does not ignore, with a private config on top."""
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("needs git and a clone")
    folder = tmp_path / "project"
    for name in run("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    (folder / "configs/local/default.yaml").write_text("private: true")
    return folder


def as_wheel(project):
    run(sys.executable, "-m", "build", cwd=project)  # by way of the sdist
    return next(project.glob("dist/*.whl"))


def as_git_url(project):
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for step in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]:
        run(*git, *step, cwd=project)
    return f"git+{project.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_installed_copy_trains(project, tmp_path, package):
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, package(project))
    shutil.rmtree(project)

    for recipe, (metric, least) in RECIPES.items():
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        command = site / "bin/seqlab-train", *recipe.split(), "hydra.run.dir=run"
        run(*command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})
        assert metrics(tmp_path / "run")[metric] > least
    assert str(site / "seqlab/configs") in (tmp_path / "run/.hydra/hydra.yaml").read_text()
    assert not list(site.glob("seqlab/configs/local/*.yaml"))

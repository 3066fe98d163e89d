"""The full copy, which is a clone, and what seqlab-new refuses."""

import re
import shutil
import sys

import pytest

from seqlab.cli import new
from seqlab.errors import InputError
from seqlab.runs.provenance import Origin
from seqlab.scaffold.families import FAMILIES, MODELS
from seqlab.scaffold.full import merge_upstream, write_full_copy
from tests.families import needs_all_families
from tests.helpers import best, metrics
from tests.scaffold.test_installed import CLEAN, GIT, commit_edit, made
from tests.test_packaging import as_git_url, project, run  # noqa: F401

pytestmark = needs_all_families
IMPORT_ALL = """
import importlib, pkgutil, seqlab
from pathlib import Path
for module in pkgutil.walk_packages(seqlab.__path__, "seqlab."):
    importlib.import_module(module.name)
for path in [*Path("configs/model").glob("*.yaml"), *Path("configs/experiment").glob("*.yaml")]:
    config = seqlab.compose(f"{path.parent.name}={path.stem}")
    print(pkgutil.resolve_name(config.model._target_), pkgutil.resolve_name(config.task._target_))
"""


@pytest.fixture
def upstream(project):  # noqa: F811
    as_git_url(project)
    return project


def copy_of(upstream, *kept):
    commit = run("git", "rev-parse", "HEAD", cwd=upstream).strip()
    write_full_copy(lab := upstream.with_name("my lab"), kept, Origin(upstream.as_uri(), commit))
    return lab


def run_in(lab, *arguments):
    environment = CLEAN | {"PYTHONPATH": str(lab / "src")}
    return run(sys.executable, *arguments, cwd=lab, env=environment)


def commit_file(folder, name, text):
    (folder / name).write_text(text)
    run("git", "add", name, cwd=folder)
    run(*GIT, "commit", "--quiet", "--no-gpg-sign", "--message", "Add", cwd=folder)


@pytest.mark.slow
@pytest.mark.parametrize("kept", ["t5,gpt", "multilabel"])
def test_a_full_copy_has_only_the_kept_models_and_its_modules_and_configs_load(upstream, kept):
    lab = copy_of(upstream, *kept.split(","))
    models = kept.replace("multilabel", "bow,bert").split(",")
    assert {x for x in MODELS if any(lab.glob(f"src/seqlab/models/{x}*.py"))} == {*models}
    assert {x for x in MODELS if (lab / f"tests/models/test_{x}.py").exists()} == {*models}
    assert f"experiment={FAMILIES[models[0]].experiment}" in (lab / "Makefile").read_text()
    assert run("git", "status", "--porcelain", cwd=lab) == ""
    assert f"seqlab.models.{models[0]}." in run_in(lab, "-c", IMPORT_ALL)


@pytest.mark.slow
def test_a_full_copy_scores_our_checkpoint_and_skips_the_tests_of_other_families(upstream, bow_run):
    lab = upstream.with_name("mylab")
    made(upstream / "src", lab, "--keep", "bow")
    assert run("git", "remote", "get-url", "upstream", cwd=lab).strip() == upstream.as_uri()
    assert not (lab / "src/seqlab/tasks/seq2seq").exists()

    evaluate = "from seqlab.cli.main import evaluate; evaluate()"
    run_in(lab, "-c", evaluate, f"ckpt_path={best(bow_run)}", "hydra.run.dir=logs/scored")
    assert metrics(lab / "logs/scored")["test/acc"] == metrics(bow_run)["test/acc"]
    # All tests are imported, and one that has a case for each of several families is run.
    chosen = "-m", "not slow", "-k", "test_a_checkpoint_alone_repeats_the_runs_test"
    assert re.search(r"1 passed, \d+ skipped", run_in(lab, "-m", "pytest", "-q", *chosen))


@pytest.mark.slow
def test_a_full_copy_without_the_bag_of_words_skips_its_stored_runs(upstream):
    tests = "tests/compat", "tests/test_api.py", "tests/test_configs.py", "tests/data"
    shown = run_in(copy_of(upstream, "bert"), "-m", "pytest", "-q", "-m", "not slow", *tests)
    assert re.search(r"\d+ passed, \d+ skipped", shown)


@pytest.mark.slow
def test_an_update_keeps_the_users_edits_and_does_not_bring_back_a_family(upstream):
    lab, bow = copy_of(upstream, "bow"), "src/seqlab/models/bow.py"
    assert "already" in merge_upstream(lab)

    commit_edit(lab, bow, "nn.Tanh()", "nn.ReLU()")
    commit_edit(upstream, bow, "order: int = 3", "order: int = 4")
    commit_edit(upstream, "src/seqlab/models/t5.py", "import torch\n", "import torch  # edit\n")
    commit_file(upstream, "src/seqlab/tasks/seq2seq/helper.py", "")
    commit_file(upstream, "configs/experiment/more_t5.yaml", "defaults:\n  - toy_t5\n")
    commit_file(upstream, "configs/experiment/more_bow.yaml", "defaults:\n  - toy_bow\n")
    merge_upstream(lab)
    assert "order: int = 4" in (text := (lab / bow).read_text()) and "nn.ReLU()" in text
    changed = run("git", "diff", "--name-only", "HEAD^", "HEAD", cwd=lab).split()
    assert changed == ["configs/experiment/more_bow.yaml", bow]
    assert "already" in merge_upstream(lab)

    commit_edit(upstream, bow, "nn.Tanh()", "nn.GELU()")
    with pytest.raises(InputError, match=f"same lines of {bow}"):
        merge_upstream(lab)
    with pytest.raises(InputError, match="commit them first"):
        merge_upstream(lab)
    run("git", "merge", "--abort", cwd=lab)
    assert (lab / bow).read_text() == text


@pytest.mark.slow
def test_a_shallow_clone_makes_a_full_copy_that_can_be_updated(upstream, tmp_path):
    commit_edit(upstream, "LICENSE", "MIT", "The MIT")
    run("git", "clone", "--quiet", "--depth", "1", upstream.as_uri(), tmp_path / "shallow")
    made(tmp_path / "shallow/src", lab := tmp_path / "mylab")
    shutil.rmtree(tmp_path / "shallow")
    commit_edit(upstream, "LICENSE", "The MIT", "Our MIT")
    assert "Merged" in merge_upstream(lab) and "Our MIT" in (lab / "LICENSE").read_text()


def test_a_wheel_makes_no_full_copy(tmp_path):
    with pytest.raises(InputError, match="add --thin"):
        write_full_copy(tmp_path / "lab", ["bow"], Origin("file:///seqlab.whl"))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("used --thin --pin file:///seqlab.whl", "in use"),
        ("used/mine.txt --thin --pin file:///seqlab.whl --name mylab", "in use"),
        ("new --keep bow,rnn", "lstm,bow,t5,bert,gpt,transformer,tagging"),
        ("my-lab --thin", "--name my_lab"),
        ("new --thin --name torch", "another package"),
        ("new --thin --pin seqlab", "from a URL"),
        ("used --copy models/bow", "not in a thin project"),
        ("used --update", "name a project"),
    ],
)
def test_a_refused_seqlab_new_writes_nothing(tmp_path, monkeypatch, arguments, cause):
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "mine.txt").write_text("mine")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["seqlab-new", *arguments.split()])
    with pytest.raises(SystemExit, match=cause):
        new.main()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["mine.txt", "used"]

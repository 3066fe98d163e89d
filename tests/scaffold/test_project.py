import ast
import os
import re
import sys
import tomllib
from itertools import combinations

import pytest
import yaml

from seqlab.cli import new
from seqlab.scaffold.parts import FAMILIES, TASKS
from seqlab.scaffold.project import write_project
from seqlab.settings.compare import flatten
from tests.conftest import ROOT
from tests.helpers import metrics
from tests.test_packaging import as_wheel, project, run  # noqa: F401

NAMES = {
    "bow": r"(?<![a-z])bow(?![a-z])|bag.?of.?(words|n-?grams)",
    "lstm": "lstm",
    "bert": "bert",
    "t5": r"(?<![a-z])t5",
    "gpt": r"(?<![a-z])gpt(?![a-z0-9-])",
    "transformer": r"(models?[=/.]|_)transformer\b",
}
CHOICES = [x for size in (1, 2, len(FAMILIES)) for x in combinations(FAMILIES, size)]
CHOICES += [x for size in (3, 4) for x in combinations(["lstm", "bow", "t5", "bert"], size)]


def texts(folder):
    names = run("git", "ls-files", cwd=folder).splitlines()
    names = [x for x in names if not x.endswith((".png", ".origin.json"))]
    return {x: (folder / x).read_text(encoding="utf-8") for x in names}


@pytest.mark.slow
@pytest.mark.parametrize("kept", CHOICES, ids=",".join)
def test_only_the_chosen_families_are_left_and_all_imports_resolve(tmp_path, kept):
    write_project(tmp_path, "mylab", kept)
    files = texts(tmp_path)
    unwanted = re.compile("|".join(["seqlab", *(NAMES[x] for x in NAMES if x not in kept)]), re.I)
    assert not [(name, m[0]) for name, x in files.items() if (m := unwanted.search(name + x))]
    for family in kept:
        assert {f"src/mylab/models/{family}.py", f"tests/models/test_{family}.py"} <= set(files)
    assert f"experiment={FAMILIES[kept[0]]}" in files["Makefile"]

    for name in (x for x in files if x.startswith("configs/") and x.endswith(".yaml")):
        renamed = (ROOT / name).read_text().replace("seqlab", "mylab")
        ours, theirs = (yaml.safe_load(x) or {} for x in (files[name], renamed))
        assert set(flatten(theirs)) == set(flatten(ours)), name

    for task, families in TASKS.items():
        assert (f"src/mylab/tasks/{task}.py" in files) == bool({*families} & {*kept})
    for name in (x for x in files if x.startswith("configs/") and x.endswith(".yaml")):
        for group, choice in re.findall(
            r"^  - (?:override )?/(\w+)(?:@\S*)?: (\w+)", files[name], re.M
        ):
            assert f"configs/{group}/{choice}.yaml" in files, name

    needs = str(tomllib.loads(files["pyproject.toml"])["project"])
    assert ("sacrebleu" in needs) == bool({"lstm", "t5", "gpt", "transformer"} & {*kept})
    assert ("transformers" in needs) == bool({"bert", "t5", "gpt"} & {*kept})
    for name in (x for x in files if x.endswith(".py")):
        for node in ast.walk(ast.parse(files[name])):
            if isinstance(node, ast.ImportFrom) and node.module.startswith(("mylab", "tests")):
                path = tmp_path / ("src" * ("mylab" in node.module)) / node.module.replace(".", "/")
                assert path.is_dir() or path.with_suffix(".py").exists(), f"{name}: {node.module}"
    run(sys.executable, "-m", "ruff", "check", "--no-cache", "--select", "F", cwd=tmp_path)


@pytest.mark.slow
def test_a_project_from_a_wheel_trains_and_can_load_its_tests(project, tmp_path):  # noqa: F811
    site, folder = tmp_path / "site", tmp_path / "my lab"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, as_wheel(project))
    command = site / "bin/seqlab-new", folder, "--name", "mylab", "--keep", "lstm"
    run(*command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})
    write_project(tmp_path / "from a clone", "mylab", ["lstm"])
    assert texts(folder) == texts(tmp_path / "from a clone")

    # Its own environment, which borrows the packages of this one.
    run(sys.executable, "-m", "venv", folder / ".venv")
    (packages,) = folder.glob(".venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(x for x in sys.path if "site-packages" in x))
    environment = {
        key: x for key, x in os.environ.items() if not key.startswith(("PYTEST", "MAKE"))
    }
    environment["PATH"] = f"{folder}/.venv/bin{os.pathsep}{environment['PATH']}"
    run(folder / ".venv/bin/pip", "install", "--no-deps", "--editable", folder, env=environment)
    (folder / ".venv/.installed").touch()
    run("make", "train", cwd=folder, env=environment)
    assert metrics(next(folder.glob("logs/train/runs/*")))["test/exact_match"] > 0.9
    layers = "from importlinter.cli import lint_imports; raise SystemExit(lint_imports())"
    run(folder / ".venv/bin/python", "-c", layers, cwd=folder, env=environment)
    # Every test is imported and its fixtures are found, but none runs: they have just run here.
    planned = run(
        folder / ".venv/bin/python", "-m", "pytest", "--setup-plan", cwd=folder, env=environment
    )
    assert "tests/models/test_lstm.py" in planned and "tests/runs/test_exact_resume.py" in planned


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("used", "in use"),
        ("used/mine.txt --name mylab", "in use"),
        ("new --keep bow,rnn", "bert,bow,gpt,lstm,t5,transformer,tagging"),
        ("my-lab", "--name my_lab"),
        ("new --name torch", "another package"),
        ("new --thin --pin seqlab", "from a URL"),
        ("used --copy models/bow", "not in a thin project"),
        ("used --update", "name a project"),
    ],
)
def test_refusals_write_nothing(tmp_path, monkeypatch, arguments, cause):
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "mine.txt").write_text("mine")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["seqlab-new", *arguments.split()])
    with pytest.raises(SystemExit, match=cause):
        new.main()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["mine.txt", "used"]

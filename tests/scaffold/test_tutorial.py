"""Follow docs/tutorial.md on a few synthetic rows. test_installed.py covers `make install`."""

import importlib
import re
import shlex
import subprocess
import sys

import pytest

from seqlab.cli import new, report
from tests.conftest import ROOT, Commands
from tests.families import needs_all_families
from tests.helpers import records, stored
from tests.scaffold.test_thin import forget_project

pytestmark = needs_all_families

BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGE = (ROOT / "docs/tutorial.md").read_text()


@pytest.mark.slow
def test_the_tutorial_leads_to_its_table(tmp_path, monkeypatch, hub_model, capsys, request):
    hub_model(re.search(r"init_from: (\S+)", PAGE)[1])
    project = Commands(tmp_path / "mylab")
    (tmp_path / "seqlab").mkdir()
    monkeypatch.chdir(tmp_path / "seqlab")
    monkeypatch.setattr(sys, "path", [str(project.folder / "src"), *sys.path])
    request.addfinalizer(forget_project)

    def run(line):
        program, *arguments = shlex.split(line)
        monkeypatch.setattr(sys, "argv", [program, *arguments])
        if program in ("seqlab-new", "mylab-report"):
            (new if program == "seqlab-new" else report).main()
        elif program == "mylab-study":
            importlib.import_module("mylab.cli").study()
        elif program.startswith("mylab-"):
            project(program.removeprefix("mylab-"), *arguments)
        elif program == "cd":
            monkeypatch.chdir(*arguments)
            write_data(project.folder / "data")
            forget_project()
        elif program not in ("make", "source"):
            subprocess.run(line, shell=True, check=True)

    for path, kind, block in BLOCK.findall(PAGE):
        if path:
            smaller = block.replace("trials: 3\nseeds: 5", "trials: 1\nseeds: 2\nsearches: 1")
            (project.folder / path).write_text(smaller)
        elif kind == "bash":
            for line in block.splitlines():
                run(line)

    table = (project.folder / "table.tex").read_text()
    assert all(name in table for name in ("baseline", "encoder", r"mean\_pooled"))
    assert "bag_of_words,2,0," in (project.folder / "logs/tuned/table.csv").read_text()
    assert "disagree on" in capsys.readouterr().out
    trained = stored(project.folder / "logs/study/6")["seqlab"]["architecture"]["_target_"]
    assert trained == "mylab.models.mean_pooled.MeanPooled"
    assert records(project.folder / "answers.jsonl")[0]["prediction"] in ("negative", "positive")


def write_data(folder):
    folder.mkdir()
    for name, numbers in ("train", range(10)), ("test", range(10, 16)):
        rows = "".join(f"dull {i},negative\nfun {i},positive\n" for i in numbers)
        (folder / f"{name}.csv").write_text(f"text,label\n{rows}")

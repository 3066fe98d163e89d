import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from seqlab.cli import main, tries
from seqlab.reports.runs import find_runs
from seqlab.reports.summary import read_groups
from seqlab.runs.job import Scoring
from seqlab.runs.provenance import git
from seqlab.scaffold.commits import commit_all
from tests.families import needs, skip_if_left_out
from tests.helpers import write_rows
from tests.processes import Killer, launch
from tests.test_toys import TOYS

pytestmark = pytest.mark.slow

# Its score is SKILL, plus the luck of its seed, plus the mean of a file's numbers.
MODULE = """
import json
import torch
from lightning import LightningModule
from torch.utils.data import DataLoader

SKILL = 0.0

class Lucky(LightningModule):
    def __init__(self, bonus=0.0, api_key=None):
        super().__init__()
        self.luck, self.bonus = torch.nn.Parameter(torch.randn(())), bonus

    def forward(self):
        return self.luck + SKILL + self.bonus

    def training_step(self, batch):
        return self.luck * 0

    def validation_step(self, batch):
        self.log("val/skill", self() + batch.mean())

    def test_step(self, batch):
        self.log("test/skill", self() + batch.mean())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def rows(self, name):
        with open(f"{name}.json") as file:
            return DataLoader(torch.tensor(json.load(file)), batch_size=4)

    def train_dataloader(self):
        return self.rows("train")

    def val_dataloader(self):
        return self.rows("val")

    def test_dataloader(self):
        return self.rows("test")
"""
PLAN = {"output": "logs/out", "metric": "skill", "direction": "max"}
PLAN["common"] = ["model=lucky", "trainer.max_epochs=1"]


class Project:
    def __init__(self, folder, monkeypatch, capsys):
        self.folder, self.patch, self.capsys = folder, monkeypatch, capsys
        self.output = folder / PLAN["output"]
        (folder / "conf/model").mkdir(parents=True)
        (folder / "conf/model/lucky.yaml").write_text("_target_: lucky.Lucky\nbonus: 0.0\n")
        (folder / "lucky.py").write_text(MODULE)
        for name, rows in ("train", [1.0, 2.0]), ("val", [-1.0, 1.0]), ("test", [99.0, 101.0]):
            (folder / f"{name}.json").write_text(json.dumps(rows))
        self.plan(PLAN)

    def plan(self, content):
        skip_if_left_out(content)
        (self.folder / "try.yaml").write_text(yaml.safe_dump(content))

    def edit(self, old, new, name="lucky.py"):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def printed(self, *arguments):
        sys.modules.pop("lucky", None)  # as in a new process
        self.patch.setattr(sys, "dont_write_bytecode", True)
        self.patch.chdir(self.folder)
        self.patch.setenv("HYDRA_FULL_ERROR", "0")
        command = ["seqlab-try", "try.yaml", "--config-dir", "conf", *arguments]
        self.patch.setattr(sys, "argv", command)
        self.capsys.readouterr()
        tries.main()
        return self.capsys.readouterr().out

    def __call__(self, *arguments):
        return json.loads(self.printed(*arguments, "--json").splitlines()[-1])

    def error(self, *arguments):
        with pytest.raises(SystemExit) as stop:
            self.printed(*arguments)
        assert stop.value.code.startswith("Error: ") and "\n" not in stop.value.code
        return stop.value.code

    def files(self):
        paths = (x for x in self.folder.rglob("*") if x.is_file() and "logs" not in x.parts[-9:])
        return {x: x.read_bytes() for x in paths if ".git" not in x.parts}


@pytest.fixture
def project(cli, monkeypatch, capsys):
    return Project(cli.folder, monkeypatch, capsys)


def test_a_campaign_from_its_first_incumbent_to_the_test(project):
    git(project.folder, "init", "--quiet")
    (project.folder / ".gitignore").write_text("logs\n")
    project.plan(PLAN | {"common": [*PLAN["common"], "+model.api_key=opensesame7"]})
    commit_all(project.folder, "Start")
    commit = git(project.folder, "rev-parse", "HEAD")
    assert "no try in" in project.error("--finish")
    first = project()
    assert (first["verdict"], first["runs"], first["commit"]) == ("baseline", 10, commit)
    assert "nothing to test" in project.error("--finish")

    worse = project("model.bonus=-9")
    assert (worse["verdict"], worse["runs"]) == ("discard", 1) and worse["high"] < 0
    project.edit("SKILL = 0.0", "SKILL = 6.0")
    kept = project("--note", "[red]more skill")
    assert kept["verdict"] == "keep" and kept["low"] < 6 < kept["high"] and kept["has_edits"]
    assert "+SKILL = 6.0" in Path(kept["diff"]).read_text()
    assert not set(kept["scores"]) & set(kept["incumbent_scores"])

    project.edit("import json", "import json  # a comment")
    assert project("tags=[again]") == kept | {"stored": True}
    project.edit("SKILL = 6.0", "SKILL = 0.0")
    assert (project()["verdict"], project()["stored"]) == ("discard", True)
    project.edit("bonus: 0.0", "bonus: 6.0", "conf/model/lucky.yaml")
    simpler = project("margin=3")
    assert simpler["verdict"] == "keep" and "no worse" in simpler["reason"]
    runs = find_runs([project.output])
    assert len({run.status.seed for run in runs}) == len(runs)
    assert not any(name.startswith("test") for run in runs for name in run.metrics)

    # Neither incumbent is in the working tree any more.
    project.edit("SKILL = 0.0", "SKILL = -50.0")
    project.edit("bonus: 6.0", "bonus: -50.0", "conf/model/lucky.yaml")
    before, final = project.files(), project("--finish")
    assert (final["verdict"], final["tries"], final["kept"]) == ("better", 3, 2)
    assert final["first"] == pytest.approx(100, abs=1) and final["gain"] == pytest.approx(6)
    assert project.files() == before and git(project.folder, "rev-parse", "HEAD") == commit
    assert project("--finish") == final and "has been tested" in project.error()
    assert not any(
        b"opensesame7" in x.read_bytes() for x in project.output.rglob("*") if x.is_file()
    )

    log = project.printed("--log")
    assert "[red]more skill" in log and f"{commit[:7]}+edits" in log and final["summary"] in log
    assert (project.output / "ledger.png").stat().st_size
    names = {x.labels["code"] for x in read_groups(*project.output.glob("tries/[02]"))}
    assert names == {f"{commit[:7]}{x}@{first['time'][:10]}" for x in ("", "+edits")}


def test_what_is_refused_and_what_is_discarded(project):
    project.edit("super().__init__()", "super().__init__(); torch.manual_seed(0)")
    assert "remove the fixed seed" in project.error()
    project.edit("manual_seed(0)", "zeros(0)")
    assert project()["verdict"] == "baseline"

    for old, new, name, words in [
        ("self() + batch.mean())", "self() + batch.max())", "lucky.py", "(validation_step"),
        ("1.0]", "9.0]", "val.json", "validation batches has changed"),
        ("1.0]", "1.0, 0.0]", "val.json", "number of validation rows"),
        ("direction: max", "direction: min", "try.yaml", "The metric, which was val/skill"),
    ]:
        project.edit(old, new, name)
        assert words in project.error()
        project.edit(new, old, name)
    assert "limit_val_batches" in project.error("+trainer.limit_val_batches=1")
    assert "decides seed" in project.error("seed=7") and "no setting" in project.error("model.x=1")
    assert project()["stored"] and "refused" in project.printed("--log")

    for old, new, words in [
        ("self.luck * 0", "self.lock * 0", "AttributeError"),
        ("self.luck * 0", "self.luck / 0", "diverged"),
        ("SKILL = 0.0", "SKILL = = 1", "SyntaxError"),
        ("zeros(0)", "manual_seed(42); self.fixed = globals().update(SKILL=9)", "fixed seed"),
    ]:
        project.edit(old, new)
        answer = project()
        assert answer["verdict"] == "discard" and words in answer["reason"]
        assert project() == answer | {"stored": True}
        project.edit(new, old)

    # Other training rows are a try of their own, but the first incumbent needs its own back.
    project.edit("2.0", "3.0", "train.json")
    assert not project()["stored"] and project("model.bonus=9")["verdict"] == "keep"
    assert "train.json has changed since" in project.error("--finish")


def test_a_killed_try_resumes_and_parallel_jobs_give_the_same_ledger(project):
    def ledger():
        entries = json.loads((project.output / "ledger.json").read_text())["tries"]
        return [(x["verdict"], x["scores"], x["incumbent_scores"]) for x in entries]

    project()
    arguments = "try.yaml", "--config-dir", "conf", "model.bonus=5"
    killer = Killer("on_train_batch_end", 8)
    assert launch(project.folder, *arguments, command="try", killer=killer) == [-signal.SIGKILL]
    assert "unfinished" in project.printed("--log")
    done = {x: x.stat().st_mtime_ns for x in project.output.rglob("metrics.json")}
    assert project("model.bonus=5")["verdict"] == "keep" and len(done) == 17
    assert all(x.stat().st_mtime_ns == time for x, time in done.items())

    serial, project.output = ledger(), project.folder / "logs/parallel"
    parallel = "output=logs/parallel", "hydra/launcher=parallel", "hydra.launcher.jobs=2"
    project(parallel[0])
    command = Path(sys.executable).with_name("seqlab-try"), *arguments, *parallel
    subprocess.run(command, cwd=project.folder, check=True)
    assert ledger() == serial and project(parallel[0], "model.bonus=5")["stored"]


TASK = """
from seqlab.tasks.classification import Classification
from seqlab.tasks.classification.metrics import ClassScores

class Scores(ClassScores):
    def figures(self, sums):
        return super().figures(sums) | {"other": 0}

class Mine(Classification):
    def __init__(self, predictor, **options):
        super().__init__(predictor, **options)
        self.own_metrics = [Scores(predictor.labels)]

    def losses(self, batch):
        return super().losses(batch)
"""


@needs("bow")
def test_a_task_may_change_its_loss_but_not_its_metric_or_its_validation_file(project):
    (project.folder / "lucky.py").write_text(TASK)
    for name in "train", "val":
        rows = [{"text": f"{name} w{i % 7} v{i % 3}", "label": "ab"[i % 2]} for i in range(20)]
        write_rows(project.folder / f"{name}.jsonl", rows)
    common = ["model=bow", "data=files", "data.train=train.jsonl", "data.validation=val.jsonl"]
    common += ["task._target_=lucky.Mine", "trainer.max_epochs=1"]
    project.plan({"output": "logs/out", "common": common, "metric": "acc"})
    project()
    project.edit("return super().losses(batch)", "return dict(super().losses(batch))")
    assert project("task.label_smoothing=0.1", "model.embedding_size=3")["runs"]
    project.edit('"other": 0', '"acc": 1')
    assert "(self.own_metrics) has changed" in project.error()
    project.edit('"acc": 1', '"other": 0')
    project.edit("val w6", "val w5", "val.jsonl")
    assert "The validation split has changed" in project.error()


@pytest.mark.parametrize("toy", TOYS)
def test_each_toys_scoring_code_is_the_same_under_other_training_settings(project, toy):
    pytest.importorskip("peft")
    skip_if_left_out([f"experiment={toy}"])
    project.patch.chdir(project.folder)
    project.patch.setattr(sys, "argv", ["seqlab-train"])
    found = []
    for number, own in enumerate([["optimizer.lr=0.02"], ["data.batch_size=3"]]):
        scoring = Scoring(f"val/{TOYS[toy].score}", "max", {})
        settings = [f"experiment={toy}", f"seed={number}", f"hydra.run.dir={number}", "test=false"]
        settings += ["trainer.max_steps=1", "data.eval_size=4", "search.max_length=4", *own]
        with main.setting_up():
            job = replace(main.new_job(None, None), scoring=scoring)
            main.launch(main.JobRunner("train", job, True), "train", settings)
        found.append(json.loads(Path(str(number), "scoring.json").read_text())["scoring"])
    assert found[0] == found[1] and {"evaluate", "scores"} <= found[0].keys()
    assert not {"predict", "self.model", "StepGuard", "Linear"} & found[0].keys()


def test_a_reward_may_not_change_but_the_search_may(project):
    common = ["experiment=toy_reward", "data.train_size=16", "data.eval_size=8"]
    common += ["trainer.max_epochs=1"]
    project.plan({"output": "logs/out", "common": common, "metric": "reward"})
    project()
    assert "(self.reward" in project.error("task.reward=exact")
    assert project("search.max_new_tokens=3")["runs"]

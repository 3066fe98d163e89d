"""A result does not outlive what it was computed from."""

import shutil
import sys

import pytest

from seqlab.reports.summary import read_groups
from seqlab.runs.builder import Builder
from seqlab.runs.job import Job
from seqlab.settings.code import changed
from seqlab.task_runs.builder import TaskBuilder
from tests.conftest import SMALL
from tests.helpers import best, metrics

SWEEP = "-m", *SMALL[1:], "model=bow", "hydra.sweep.dir=sweep"
TASK = '''
from seqlab.tasks.classification import Classification
from own_weight import WEIGHT

class Own(Classification):
    """A task."""
'''


@pytest.fixture
def own_code(cli):
    (cli.folder / "conf").mkdir()
    (cli.folder / "own_task.py").write_text(TASK)
    (cli.folder / "own_weight.py").write_text("WEIGHT = 1\n")
    yield "--config-dir", "conf", *SWEEP, "seed=1", "task._target_=own_task.Own"
    forget_own_modules()


def forget_own_modules():
    """As in a new process."""
    for name in "own_task", "own_weight":
        sys.modules.pop(name, None)


@pytest.mark.slow
def test_results_of_edited_code_are_neither_skipped_nor_pooled(cli, own_code, capsys):
    cli("train", *own_code)
    (cli.folder / "own_task.py").write_text(f"# Why.\n{TASK.replace('A task', 'Other words')}")
    (cli.folder / "test_own.py").write_text("assert 1")
    forget_own_modules()
    cli("train", *own_code)
    assert "finished before" in (told := capsys.readouterr().out) and "other code" not in told

    (cli.folder / "own_weight.py").write_text("WEIGHT = 20\n")
    forget_own_modules()
    cli("train", *own_code, "seed=1,2")
    assert "finished before" not in capsys.readouterr().out
    groups = read_groups(cli.folder)
    assert sorted((list(x.labels), len(x.runs)) for x in groups) == [(["code"], 1), (["code"], 2)]
    assert "differ in their code: own_weight" in capsys.readouterr().out

    paths = ",".join(str(best(cli.folder / "sweep" / x)) for x in "01")
    cli("eval", *own_code[:3], f"ckpt_path={paths}", "hydra.sweep.dir=scores")
    assert [list(x.labels) for x in read_groups(cli.folder / "scores")] == [["code"]] * 2


def test_the_code_of_a_job_is_what_it_imports():
    config = {"task": {"_target_": "seqlab.tasks.base.Task"}}
    code = TaskBuilder(Job()).code("seqlab.runs.train", config)
    assert {"seqlab.tasks.base", "seqlab.data.splits", "seqlab.runs.folder", "torch"} <= code.keys()
    assert not [x for x in code if x.startswith(("seqlab.models.", "seqlab.study", "rich"))]
    plain = Builder(Job()).code("seqlab.runs.train", {})
    assert "seqlab.training.resume" in plain
    assert not [x for x in plain if x.startswith(("seqlab.data", "seqlab.task", "datasets"))]
    assert changed(code, code | {"torch": {"digest": "0.1"}}) == ["torch"]


@pytest.mark.slow
def test_a_bow_job_whose_starting_weights_changed_runs_again(cli, bow_run):
    other, sweep, counts = cli.train_briefly("model=bow"), cli.folder / "sweep", []
    for source in bow_run, bow_run, other:
        shutil.copyfile(best(source), cli.folder / "start.ckpt")
        cli("train", *SWEEP, "seed=1", "init_from=start.ckpt")
        counts.append(len(list(sweep.glob("*/metrics.json"))))
    assert counts == [1, 1, 2]
    losses = {metrics(sweep / x)["test/loss"] for x in "01"}
    assert {x.score("test/loss")[::2] for x in read_groups(sweep)} == {(x, 1) for x in losses}


@pytest.mark.slow
def test_bow_seeds_of_two_launches_count_together(cli):
    for seeds in "1,2,3", "4,5", "2":
        cli("train", *SWEEP, f"seed={seeds}")
    (group,) = read_groups(cli.folder / "sweep", cli.folder)
    assert sorted(run.status.seed for run in group.runs) == [1, 2, 3, 4, 5]


@pytest.fixture
def file_run(cli):
    rows = [f"word{x} {'rain' if x % 2 else 'goal'},{x % 2}" for x in range(20)]
    for name in "train", "test":
        (cli.folder / f"{name}.csv").write_text("\n".join(["review,stars", *rows]))
    files = "data=files", "data.train=train.csv", "data.test=test.csv"
    columns = "data.text_column=review", "data.label_column=stars"
    return cli.train("model=bow", *files, *columns, "data.label_names=[bad,good]", SMALL[3])


def test_eval_refuses_a_hold_out_that_is_drawn_anew(cli, file_run, capsys):
    model = f"ckpt_path={best(file_run)}"
    same = metrics(cli.evaluate(model, "split=validation"))
    assert same["val/loss"] == metrics(file_run)["val/loss"]
    assert "were trained on" in cli.error("eval", model, "split=validation", "data.seed=1")
    for name in "train", "test":
        lines = (cli.folder / f"{name}.csv").read_text().splitlines()
        (cli.folder / f"{name}.csv").write_text("\n".join(lines[:1] + lines[2:]))
    assert "were trained on" in cli.error("eval", model, "split=validation")
    cli.evaluate(model)
    assert "It had 20 rows, and now has 19" in capsys.readouterr().out


@pytest.mark.parametrize("header", ["review,stars", "text,label"])
def test_eval_on_a_new_file_knows_the_checkpoints_columns(cli, file_run, header):
    _, rows = (cli.folder / "test.csv").read_text().split("\n", 1)
    (cli.folder / "new.csv").write_text(f"{header}\n{rows}")
    found = metrics(cli.evaluate(f"ckpt_path={best(file_run)}", "data=files", "data.test=new.csv"))
    assert found == {key: x for key, x in metrics(file_run).items() if key.startswith("test/")}


@pytest.mark.slow
def test_bow_evaluations_are_grouped_as_their_training_runs_were(cli):
    cli("train", *SWEEP, "seed=1,2", "trainer.max_epochs=1,2")
    paths = ",".join(str(best(cli.folder / "sweep" / x)) for x in "0123")
    cli("eval", "-m", f"ckpt_path={paths}", "hydra.sweep.dir=scores")
    trained, scored = (read_groups(cli.folder / x) for x in ("sweep", "scores"))
    assert [x.score("test/loss") for x in scored] == [x.score("test/loss") for x in trained]
    assert [x.value_of("trainer.max_epochs") for x in scored] == ["1", "2"]
    assert "ckpt_path" not in scored[0].labels

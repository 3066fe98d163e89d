"""Programs, checkpoints, run folders and sweeps of version 0.1, against what it made of them."""

import json
import shutil

import pytest

import seqlab
from seqlab.reports.summary import learning_curves, read_groups
from seqlab.settings.migration import FORMAT_VERSION
from seqlab.tasks.classification import Classification
from tests.compat.recipes import BOW, PROGRAMS, RUNS, SMALL, SWEEP, TEXTS, V1, own
from tests.families import skip_if_left_out
from tests.helpers import best, last, metrics, slow_but_the_first, status, stored

EXPECTED = json.loads((V1 / "expected.json").read_text())


def close_to(expected):
    """Another processor rounds differently."""
    if isinstance(expected, list):
        return [close_to(x) for x in expected]
    if isinstance(expected, dict):
        return {key: close_to(x) for key, x in expected.items()}
    return expected if isinstance(expected, str) else pytest.approx(expected, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("name", slow_but_the_first(EXPECTED["programs"]))
def test_an_upgraded_program_trains_as_before(cli, name):
    run = cli.train(*SMALL.split(), *PROGRAMS[name].split())
    assert metrics(run) == close_to(EXPECTED["programs"][name])


@pytest.mark.parametrize("method", slow_but_the_first(["loss", "measures", "observe"]))
def test_a_removed_hook_is_refused_and_not_ignored(cli, monkeypatch, method):
    old = type("Old", (Classification,), {method: lambda self, batch: None})
    monkeypatch.setattr("tests.compat.programs.Focal", old)
    message = cli.error("train", *SMALL.split(), *PROGRAMS["Focal"].split())
    assert f"does not call Old.{method}()" in message


@pytest.mark.slow
def test_a_released_tasks_metric_gives_the_direction_and_another_figure_needs_one(cli):
    recipe = *SMALL.split(), *BOW.split(), f"task._target_={own('Scored')}", "trainer.max_epochs=3"
    assert stored(cli.train(*recipe, "monitor=val/mse"))["global_step"] == 9
    assert "monitor_mode=" in cli.error("train", *recipe, "monitor=val/confidence")


@pytest.mark.parametrize("name", slow_but_the_first(RUNS))
def test_a_run_predicts_scores_and_resumes_as_before(cli, name):
    skip_if_left_out((V1 / name / "config.yaml").read_text())
    run, trusted = shutil.copytree(V1 / name, cli.folder / name), "trust_checkpoint=true"
    answers = seqlab.load(run, trust_checkpoint=name == "guessed").predict(TEXTS)
    assert answers == close_to(EXPECTED["predictions"][name])
    scores = metrics(cli.evaluate(f"ckpt_path={best(run)}", trusted))
    assert scores == close_to({key: x for key, x in metrics(run).items() if "test/" in key})

    more = [f"ckpt_path={last(run)}", f"hydra.run.dir={run}", "trainer.max_epochs=2", trusted]
    if name == "guessed":  # version 0.1 took any figure but a loss for better when higher
        more.append("monitor_mode=max")
    cli("train", *more)
    assert metrics(run) == close_to(EXPECTED["resumed"][name])
    assert stored(run, "last")["seqlab"]["format_version"] == FORMAT_VERSION


@pytest.mark.slow
def test_a_sweep_skips_its_finished_job_resumes_the_other_and_gains_a_seed(cli, capsys):
    sweep = shutil.copytree(V1 / "sweep", cli.folder / "sweep")
    assert [x.counts["unfinished"] for x in read_groups(sweep)] == [1]
    cli("train", *SWEEP.replace("seed=1,2", "seed=1,2,3").split())

    told = capsys.readouterr().out
    assert told.count("has finished before") == told.count("Resuming from step 2") == 1
    assert [status(sweep / x)["id"] for x in "01"] == [status(V1 / "sweep" / x)["id"] for x in "01"]
    assert [metrics(sweep / x) for x in "01"] == close_to(EXPECTED["sweep"])
    (group,) = read_groups(sweep)
    assert group.score("test/loss").n == len(learning_curves([group])["val/loss"]["all runs"]) == 3


@pytest.mark.slow
def test_a_released_checkpoint_is_a_start_and_takes_the_new_settings(cli):
    run = cli.train(*SMALL.split(), "model=bow", f"init_from={best(V1 / 'bow')}", "optimizer.lr=0")
    assert metrics(run) == close_to(metrics(V1 / "bow"))
    scored = cli.train(f"ckpt_path={last(V1 / 'bow')}", "task.metrics=[mcc]")
    assert "test/mcc" in metrics(scored)

"""Checkpoints, run folders, sweeps and a study of version 0.3, against what it made of them."""

import json
import shutil

import pytest

import seqlab
from seqlab.reports.summary import read_groups
from seqlab.settings import code
from seqlab.settings.migration import FORMAT_VERSION, RELEASE
from seqlab.weights.checkpoint import read_checkpoint
from tests.compat.recipes import SMALL
from tests.compat.recipes_v3 import CONFIGS, PLAIN_RUNS, RUNS, STUDY, SWEEPS, V3
from tests.compat.test_released import close_to
from tests.families import skip_if_left_out
from tests.helpers import best, last, metrics, slow_but_the_first, status, stored

EXPECTED = json.loads((V3 / "expected.json").read_text())
OWN = "--config-dir", CONFIGS
TRUSTED = "trust_checkpoint=true"  # for the data set that the tests define


def copied(cli, name):
    return shutil.copytree(V3 / name, cli.folder / name)


def base_of(name):
    return {"base_path": str(best(V3 / "bow"))} if name == "lora" else {}


@pytest.mark.parametrize("name", slow_but_the_first(RUNS))
def test_a_run_of_format_3_predicts_as_before(name):
    skip_if_left_out((V3 / name / "config.yaml").read_text())
    answers = seqlab.load(V3 / name, **base_of(name)).predict(RUNS[name][1])
    assert answers == close_to(EXPECTED["predictions"][name])


@pytest.mark.parametrize("name", slow_but_the_first([*PLAIN_RUNS, *RUNS]))
def test_a_run_of_format_3_scores_and_resumes_as_before(cli, name):
    run, flags = copied(cli, name), [TRUSTED, *map("=".join, base_of(name).items())]
    for split, prefix in ("validation", "val/"), ("test", "test/"):
        scores = metrics(cli.evaluate(*OWN, f"ckpt_path={best(run)}", f"split={split}", *flags))
        assert scores == close_to({key: x for key, x in metrics(run).items() if prefix in key})

    more = f"ckpt_path={last(run)}", f"hydra.run.dir={run}", "trainer.max_epochs=2"
    cli("train", *OWN, *more, *flags)
    assert metrics(run) == close_to(EXPECTED["resumed"][name])
    assert stored(run, "last")["seqlab"]["format_version"] == FORMAT_VERSION


def test_format_3_does_not_get_the_repairs_of_format_2():
    configs = [read_checkpoint(best(V3 / x)).blueprint.config for x in ("bow", "chat")]
    assert [x["special_tokens_in_text"] for x in configs] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("name", [x for x in RUNS if x != "lora"])
def test_a_finished_run_of_format_3_is_not_trained_again(cli, capsys, name):
    run = copied(cli, name)
    cli("train", *SMALL.split(), *RUNS[name][0].split(), f"hydra.run.dir={run}")
    assert "has finished before" in capsys.readouterr().out


@pytest.mark.parametrize("name", slow_but_the_first(SWEEPS))
def test_a_sweep_of_format_3_skips_a_job_resumes_one_and_gains_a_seed(cli, capsys, name):
    sweep, recipe = copied(cli, name), SWEEPS[name].replace("seed=1,2", "seed=1,2,3")
    cli("train", *OWN, *recipe.split(), f"hydra.sweep.dir={sweep}")

    told = capsys.readouterr().out
    assert told.count("has finished before") == told.count("Resuming from step 2") == 1
    assert [status(sweep / x)["id"] for x in "01"] == [status(V3 / name / x)["id"] for x in "01"]
    assert [metrics(sweep / x) for x in "01"] == close_to(EXPECTED[name])
    (group,) = read_groups(sweep)
    assert group.counts["finished"] == 3


@pytest.mark.slow
def test_an_edit_to_our_bow_after_the_upgrade_is_an_edit(cli, monkeypatch):
    sweep = copied(cli, "sweep")
    command = *SWEEPS["sweep"].split(), f"hydra.sweep.dir={sweep}"
    cli("train", *command)

    def with_an_edit(*arguments):
        found = code.code_of_job(*arguments)
        found["seqlab.models.bow"]["digest"] = "edited"
        return found

    monkeypatch.setattr("seqlab.runs.builder.code_of_job", with_an_edit)
    cli("train", *command)
    assert [len(group.runs) for group in read_groups(sweep)] == [2, 2]


@pytest.mark.slow
def test_a_study_of_format_3_reports_and_trains_nothing_again(cli, run_report, run_study):
    study = copied(cli, "study")
    table, runs = (study / "table.csv").read_bytes(), sorted(study.rglob("status.json"))
    run_report(study, "--csv", "again.csv")
    assert (cli.folder / "again.csv").read_bytes().split(b",")[:20] == table.split(b",")[:20]
    assert "undecided" in run_report(study)

    weights = next(study.glob("trials/*/0")) / "best.ckpt"  # the stored study lacks its own
    weights.touch()
    assert "No job is left to run." in run_study(STUDY, "--dry-run")
    assert "test split: 1." in run_study(STUDY)
    assert (study / "study.log").read_text().count("has finished before") == len(runs)
    assert weights.exists()
    assert sorted(study.rglob("status.json")) == runs
    assert "10 distinct trials" in (study / "report.md").read_text()


def test_a_run_records_the_release_and_the_commit(bow_run):
    recorded = json.loads((bow_run / "provenance.json").read_text())
    assert recorded["seqlab"]["version"] == RELEASE
    assert recorded["seqlab"]["commit"] == (recorded["git"] or {}).get("commit")

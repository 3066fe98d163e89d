"""Checkpoints, run folders and a sweep of version 0.2, against what it made of them."""

import json
import shutil

import pytest

import seqlab
from seqlab.reports.summary import read_groups
from seqlab.settings.migration import FORMAT_VERSION
from tests.compat.recipes import BOW, SMALL
from tests.compat.recipes_v2 import FOLDS, REVIEWS, RUNS, SWEEP, TEXTS, V2
from tests.compat.test_released import close_to
from tests.helpers import best, last, metrics, records, status, stored

pytestmark = pytest.mark.slow

EXPECTED = json.loads((V2 / "expected.json").read_text())
TRUSTED = "trust_checkpoint=true"  # for the data set that the tests define


def held_out(run):
    return [x["text"] for x in records(run / "val_predictions.jsonl")]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_of_format_2_predicts_scores_and_resumes_as_before(cli, name):
    run = shutil.copytree(V2 / name, cli.folder / name)
    assert seqlab.load(run).predict(TEXTS) == close_to(EXPECTED["predictions"][name])
    scores = metrics(cli.evaluate(f"ckpt_path={best(run)}", "split=validation", TRUSTED))
    assert scores == close_to({key: x for key, x in metrics(run).items() if "val/" in key})

    cli("train", f"ckpt_path={last(run)}", f"hydra.run.dir={run}", "trainer.max_epochs=2", TRUSTED)
    assert metrics(run) == close_to(EXPECTED["resumed"][name])
    assert stored(run, "last")["seqlab"]["format_version"] == FORMAT_VERSION


def test_a_run_is_found_again_by_a_config_that_names_its_classes_old_modules(cli, capsys):
    run = shutil.copytree(V2 / "gpt", cli.folder / "gpt")
    old = "task.data_module._target_=seqlab.data.documents.PackedData"
    cli("train", *SMALL.split(), *RUNS["gpt"].split(), old, f"hydra.run.dir={run}")
    assert "has finished before" in capsys.readouterr().out


def test_a_sweep_of_format_2_goes_on_with_the_folds_that_it_had(cli, capsys):
    sweep = shutil.copytree(V2 / "sweep", cli.folder / "sweep")
    cli("train", *SWEEP.replace("seed=1", "seed=1,2").split())

    told = capsys.readouterr().out
    assert told.count("has finished before") == told.count("Resuming from step 2") == 1
    assert [status(sweep / x)["id"] for x in "01"] == [status(V2 / "sweep" / x)["id"] for x in "01"]
    assert [metrics(sweep / x) for x in "01"] == close_to(EXPECTED["sweep"])
    assert held_out(sweep / "2") == held_out(sweep / "0")
    (group,) = read_groups(sweep)
    assert group.counts["finished"] == 4
    assert held_out(cli.train(*FOLDS.split(), "data.fold=0")) != held_out(sweep / "0")


def test_without_stratifying_a_new_run_holds_out_the_rows_of_format_2(cli):
    flags = *SMALL.split(), *BOW.split(), REVIEWS, "data.stratify=false"
    assert held_out(cli.train(*flags)) == held_out(V2 / "held_out")

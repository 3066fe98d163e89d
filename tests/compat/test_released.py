"""Programs, checkpoints, run folders and sweeps of version 0.1, against what it made of them."""

import importlib.util
import inspect
import json
import pkgutil
import shutil
from importlib import import_module

import pytest

import seqlab
from seqlab.compat.aliases import ALIASES
from seqlab.errors import InputError
from seqlab.runs.summary import learning_curves, read_groups
from tests.compat.programs import Focal
from tests.compat.recipes import BOW, LSTM, PROGRAMS, RUNS, SMALL, SWEEP, TEXTS, V1, own
from tests.helpers import best, last, metrics, slow_but_the_first, status, stored

EXPECTED = json.loads((V1 / "expected.json").read_text())
WARNINGS = {
    "Untrained": "'size' is logged but not trained",
    "TrainedTwice": "'kl' is trained twice",
    "WithTemperature": "its parameter temperature is not trained",
    "IgnoredLoss": "its loss() is not trained",
}


def close_to(expected):
    """Another processor rounds differently."""
    if isinstance(expected, list):
        return [close_to(x) for x in expected]
    if isinstance(expected, dict):
        return {key: close_to(x) for key, x in expected.items()}
    return expected if isinstance(expected, str) else pytest.approx(expected, rel=1e-3, abs=1e-5)


def test_every_released_name_exists_and_takes_the_same_arguments():
    for name, released in json.loads((V1 / "names.json").read_text()).items():
        if ".hf:" in name and not importlib.util.find_spec("transformers"):
            continue
        found = pkgutil.resolve_name(name)
        if released and inspect.isclass(found) and issubclass(found, tuple):
            assert list(found._fields[: len(released)]) == released, name
        elif released:
            taken = [x for x in inspect.signature(found).parameters if x != "self"]
            is_stand_in = inspect.isfunction(found) and found.__module__.startswith("seqlab.compat")
            taken = taken[1:] if is_stand_in and "." in name.partition(":")[2] else taken
            assert taken[: len(released)] == released, name


def test_a_moved_module_is_the_same_object_under_both_names():
    for old in (name for name in ALIASES if ":" not in name):
        assert import_module(old) is import_module(ALIASES[old])


@pytest.mark.parametrize("name", slow_but_the_first(PROGRAMS))
def test_a_program_trains_as_before_and_is_told_of_its_faults(cli, capsys, name):
    run = cli.train(*SMALL.split(), *PROGRAMS[name].split())
    assert metrics(run) == close_to(EXPECTED["programs"][name])
    warned = [x for x in capsys.readouterr().out.splitlines() if x.startswith(f"{name}: ")]
    assert len(warned) == (name in WARNINGS) and all(WARNINGS[name] in x for x in warned)


@pytest.mark.slow
def test_a_subclass_is_not_handed_the_arguments_that_its_base_has_gained(cli):
    recipe = *SMALL.split(), *LSTM.split(), f"model._target_={own('NarrowLSTM')}"
    run = cli.train(*recipe, f"callbacks.best_checkpoint._target_={own('NarrowCheckpoint')}")
    assert metrics(run) == metrics(cli.train(*SMALL.split(), *LSTM.split()))
    assert "copy" in cli.error("train", *recipe, "model.copy=true")


def test_losses_that_a_released_base_class_would_bypass_are_refused():
    with pytest.raises(InputError, match="would not be called"):
        type("Mixed", (Focal,), {"losses": lambda self, batch: {}})


@pytest.mark.slow
def test_a_released_tasks_metric_gives_the_direction_and_another_figure_needs_one(cli):
    recipe = *SMALL.split(), *BOW.split(), f"task._target_={own('Scored')}", "trainer.max_epochs=3"
    assert stored(cli.train(*recipe, "monitor=val/mse"))["global_step"] == 9
    assert "monitor_mode=" in cli.error("train", *recipe, "monitor=val/confidence")


@pytest.mark.parametrize("name", slow_but_the_first(RUNS))
def test_a_run_predicts_scores_and_resumes_as_before(cli, name):
    run, trusted = shutil.copytree(V1 / name, cli.folder / name), "trust_checkpoint=true"
    answers = seqlab.load(run, trust_checkpoint=name == "guessed").predict(TEXTS)
    assert answers == close_to(EXPECTED["predictions"][name])
    scores = metrics(cli.evaluate(f"ckpt_path={best(run)}", trusted))
    assert scores == close_to({key: x for key, x in metrics(run).items() if "test/" in key})

    cli("train", f"ckpt_path={last(run)}", f"hydra.run.dir={run}", "trainer.max_epochs=2", trusted)
    assert metrics(run) == close_to(EXPECTED["resumed"][name])
    assert stored(run, "last")["seqlab"]["format_version"] == 2
    assert not (run / "replaced").exists()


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

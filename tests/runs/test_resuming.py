"""An override at a resume takes effect, or is refused."""

import shutil

import pytest
import torch
import yaml
from torch.testing import assert_close

from tests.conftest import SMALL
from tests.helpers import best, history, last, metrics, status, stored, write_splits

RECIPE = *SMALL, "model=bow", "data.batch_size=16", "trainer.log_every_n_steps=1"


@pytest.fixture(scope="module")
def finished(trained):
    return trained(*RECIPE, "tags=['\\${a}','007']")


def rates(run):
    return [float(row["train/lr"]) for row in history(run) if "train/lr" in row]


def config_of(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def test_a_finished_run_is_scored_again(cli, finished):
    again = cli.train(f"ckpt_path={last(finished)}")
    assert metrics(again) == metrics(finished) and status(again)["id"] == status(finished)["id"]
    assert config_of(again)["tags"] == ["${a}", "007"]
    assert stored(again)["global_step"] == stored(again, "last")["global_step"] == 4


def test_more_epochs_stretch_a_finished_decay(cli, finished):
    run = cli.train(f"ckpt_path={last(finished)}", "trainer.max_epochs=2")
    assert rates(run) == pytest.approx([0.003 * x / 8 for x in (8, 6, 4, 2, 4, 3, 2, 1)])


@pytest.mark.slow
def test_new_settings_take_effect_at_a_resume(cli, finished):
    flags = "trainer.max_epochs=2", "optimizer.lr=0.1", "optimizer.betas=[0.5,0.9]"
    flags += "schedule=constant", "save_every_n_steps=7", "data.batch_size=32"
    run = cli.train(f"ckpt_path={last(finished)}", *flags)
    assert rates(run)[4:] == [pytest.approx(0.1)] * 2
    assert list(stored(run, "last")["optimizer_states"][0]["param_groups"][0]["betas"]) == [
        0.5,
        0.9,
    ]
    assert config_of(run)["callbacks"]["last_checkpoint"]["every_n_steps"] == 7


def test_larger_steps_still_end_the_decay_at_zero(cli, finished):
    flags = "trainer.max_epochs=2", "trainer.accumulate_grad_batches=2"
    run = cli.train(f"ckpt_path={last(finished)}", *flags)
    assert rates(run)[4:] == pytest.approx([0.003 * 2 / 6, 0.003 / 6])


@pytest.mark.slow
def test_the_first_command_may_be_repeated_and_a_group_keeps_other_settings(cli):
    recipe = *RECIPE, "schedule=constant", "+trainer.min_epochs=1"
    whole, half = cli.train(*recipe, "trainer.max_epochs=2"), cli.train(*recipe)
    for flags in recipe, ["callbacks=early_stopping", "trainer=cpu"]:
        run = cli.train(*flags, f"ckpt_path={last(half)}", "trainer.max_epochs=2")
        assert_close(*(stored(x, "last")["state_dict"] for x in (run, whole)), rtol=0, atol=0)
    assert config_of(run)["callbacks"]["early_stopping"]["monitor"] == "val/loss"
    assert config_of(run)["trainer"]["log_every_n_steps"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("model.embedding_size=8", "model.embedding_size=128, not 8"),
        ("model=ngram", "model._target_"),
        ("optimizer=sgd", "torch.optim.Adam, not torch.optim.SGD"),
        ("tokenizer.lowercase=false", "tokenizer.lowercase"),
        ("seed=1", "seed=0, not 1"),
        ("monitor=val/acc", "monitor=val/loss"),
        ("data.train_size=65", "train split has changed since the checkpoint was saved. It had 64"),
        ("data.seed=1", "content or order differs"),
        ("optimizer.lr=0.1", "optimizer.lr would have no effect: raise trainer.max_epochs"),
        ("trainer.max_steps=2", "past trainer.max_steps=2"),
        ("optimizer.rl=1", "no setting optimizer.rl"),
        ("-m schedule=linear,constant", "one sweep for each"),
    ],
)
def test_a_change_that_a_resume_cannot_follow_is_refused(cli, finished, overrides, cause):
    assert cause in cli.error("train", *overrides.split(), f"ckpt_path={last(finished)}")


@pytest.mark.slow
def test_batches_cannot_change_within_an_epoch(cli):
    run = cli.train(*RECIPE, "trainer.max_steps=2")
    flags = f"ckpt_path={last(run)}", "trainer.max_steps=9", "data.batch_size=8"
    assert "middle of an epoch" in cli.error("train", *flags)


@pytest.mark.slow
def test_an_edited_data_file_is_named(cli):
    rows = {"text": ["good", "bad"] * 10, "label": [1, 0] * 10}
    folder = write_splits(cli.folder / "data", train=rows, validation=rows)
    run = cli.train("model=bow", "data=imdb", f"data.path={folder}", "trainer.max_epochs=1")
    write_splits(folder, validation=rows | {"text": ["good", "poor"] * 10})
    assert "validation split has changed" in cli.error("train", f"ckpt_path={last(run)}")


def test_weights_of_another_shape_are_named(cli, finished):
    checkpoint = stored(finished, "last")
    name = next(iter(checkpoint["state_dict"]))
    checkpoint["state_dict"][name] = checkpoint["state_dict"][name][:-1]
    torch.save(checkpoint, cli.folder / "other.ckpt")
    message = cli.error("train", "ckpt_path=other.ckpt")
    assert f"size mismatch for {name.removeprefix('model.')}" in message


@pytest.mark.slow
def test_the_best_score_carries_on_and_an_early_stop_holds(cli):
    worsening = "monitor_mode=max", "callbacks=early_stopping", "trainer.max_epochs=9"
    stopped = cli.train(*RECIPE, *worsening, "callbacks.early_stopping.patience=2")
    path = f"ckpt_path={last(stopped)}"
    assert stored(cli.train(path), "last")["global_step"] == 12
    assert "patience" in cli.error("train", path, "trainer.max_epochs=20")
    patient = cli.train(path, "callbacks.early_stopping.patience=4")
    assert (stored(patient)["global_step"], stored(patient, "last")["global_step"]) == (4, 20)


@pytest.mark.slow
def test_a_checkpoint_without_its_best(cli, capsys):
    run = cli.train(*RECIPE, "monitor_mode=max", "trainer.max_epochs=2")
    shutil.copy(last(run), cli.folder / "März [1].ckpt")
    alone = cli.train("ckpt_path=März [1].ckpt", "trainer.max_epochs=3")
    assert stored(alone)["global_step"] == 12 and "chosen anew" in capsys.readouterr().out
    rewinding = f"ckpt_path={best(run)}", f"hydra.run.dir={run}"
    assert "further on" in cli.error("train", *rewinding)

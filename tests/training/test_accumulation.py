"""However a step's rows are spread over batches and ranks, the gradient and the scores are one."""

import subprocess
import sys
from pathlib import Path

import pytest
from torch.testing import assert_close

from tests.helpers import (
    DDP,
    ONE_STEP,
    assert_same_gradients,
    best,
    history,
    last,
    logged,
    metrics,
    records,
    stored,
)
from tests.processes import launch

RECIPES = {
    "bow": ["model=bow"],
    "bow regression": ["model=bow", "task=regression"],
    "t5": ["model=t5", "model.dropout=0", "model.width=32", "search.max_length=5"],
    "lstm": ["model=lstm", "task.loss_per=sequence", "search.max_length=5"],
    "bert": ["model=bert", "model.dropout=0", "model.attention_dropout=0", "max_source_length=64"],
    "gpt": ["model=gpt", "model.width=32", "max_source_length=36"],
    "lstm tagger": ["model=lstm_tagger", "model.dropout=0", "model.word_dropout=0"],
    "bow multilabel": ["model=bow", "task=multilabel"],
}
FSDP = "trainer=fsdp", "trainer.devices=2", "trainer.accelerator=cpu"


def recipe(name):
    return *RECIPES[name], *ONE_STEP, "data.train_size=26", "data.eval_size=5"


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_four_batches_equal_one_four_times_as_large(cli, name):
    """The data is less than a whole step, so the batches differ in size and tokens."""
    large = cli.train(*recipe(name), "data.batch_size=64")
    flags = "data.batch_size=8", "trainer.accumulate_grad_batches=4"
    small = cli.train(*recipe(name), *flags)
    assert stored(small, "last")["progress"]["position"]["total"] == 4
    assert_same_gradients(small, large)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bow", "lstm"])
def test_the_logged_loss_is_the_mean_of_the_whole_step(cli, name):
    flags = *recipe(name), "data.train_size=32", "trainer.log_every_n_steps=1"
    expected = logged(cli.train(*flags, "data.batch_size=32"), "train/loss")
    small = cli.train(*flags, "data.batch_size=2", "trainer.accumulate_grad_batches=16")
    assert len(expected) == 1 and logged(small, "train/loss") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "strategy"),
    [
        ("bow", DDP),
        pytest.param("bow regression", DDP, marks=pytest.mark.slow),
        pytest.param("t5", DDP, marks=pytest.mark.slow),
        pytest.param("bert", DDP, marks=pytest.mark.slow),
        pytest.param("gpt", DDP, marks=pytest.mark.slow),
        pytest.param("lstm tagger", DDP, marks=pytest.mark.slow),
        pytest.param("bow multilabel", DDP, marks=pytest.mark.slow),
        pytest.param("gpt", FSDP, marks=pytest.mark.slow),
        pytest.param("t5", FSDP, marks=pytest.mark.slow),
        pytest.param("bert", FSDP, marks=pytest.mark.slow),
    ],
)
def test_two_processes_have_the_gradients_and_scores_of_one(cli, name, strategy):
    """Three batches leave the second rank a filler, and the five rows to score leave it none."""
    shared = *recipe(name), "trainer.log_every_n_steps=1"
    one = cli.train(*shared, "data.batch_size=64")
    flags = "data.batch_size=10", "trainer.accumulate_grad_batches=4", "hydra.run.dir=two"
    assert launch(cli.folder, *shared, *strategy, *flags, ranks=2) == [0, 0]
    two = cli.folder / "two"
    assert_same_gradients(two, one)
    assert logged(two, "train/loss")[0] == pytest.approx(logged(one, "train/loss")[0], rel=1e-4)
    assert metrics(two) == pytest.approx(metrics(one), rel=1e-4)
    assert len(records(two / "predictions.jsonl")) == len(records(one / "predictions.jsonl"))

    odd = f"ckpt_path={best(two)}", "+data.eval_size=23", "data.batch_size=5"
    alone = cli.evaluate(*odd)
    assert launch(cli.folder, *odd, *strategy, "hydra.run.dir=odd", ranks=2, command="eval") == [
        0,
        0,
    ]
    assert metrics(cli.folder / "odd") == pytest.approx(metrics(alone), rel=1e-6)
    answers = (records(run / "predictions.jsonl") for run in (alone, cli.folder / "odd"))
    for ours, theirs in zip(*answers, strict=True):
        key = "prediction" if "prediction" in ours else "nats"  # a document has only its loss
        assert ours[key] == pytest.approx(theirs[key], abs=1e-4 if key == "nats" else 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("model", [["model=t5", "search.max_length=4"], ["experiment=toy_bert"]])
def test_a_sharded_run_resumes_exactly_and_on_one_device(cli, model):
    flags = *model, "seed=0", "data.train_size=48", "data.eval_size=5", "data.batch_size=8", *FSDP
    flags += "schedule=constant", "trainer.gradient_clip_val=0.1", "trainer.max_epochs=2"
    flags += "trainer.precision=bf16-mixed", "save_every_n_steps=1"
    whole, cut = cli.folder / "whole", cli.folder / "cut"
    assert launch(cli.folder, *flags, "hydra.run.dir=whole", ranks=2) == [0, 0]
    assert launch(cli.folder, *flags, "trainer.max_steps=2", "hydra.run.dir=cut", ranks=2) == [0, 0]
    more = f"ckpt_path={last(cut)}", "trainer.max_steps=-1"
    assert metrics(cli.train(*more, "trainer=cpu", "trainer.devices=1"))["test/loss"] > 0
    assert launch(cli.folder, *more, "hydra.run.dir=cut", ranks=2) == [0, 0]
    assert_close(*(stored(x, "last")["state_dict"] for x in (cut, whole)), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("override", "remedy"),
    [("trainer.precision=16-mixed", "bf16-mixed"), ("model=bow", "trainer=ddp")],
)
def test_what_cannot_be_sharded_is_refused(cli, override, remedy):
    assert remedy in cli.error("train", "model=t5", *FSDP, override, "data.train_size=8")


@pytest.mark.slow
def test_ranks_that_lightning_starts_share_the_folder_and_the_cache(cli):
    flags = "model=bow", "data.train_size=64", "data.eval_size=5", "trainer.max_epochs=1", *DDP
    command = [Path(sys.executable).with_name("seqlab-train"), *flags, "data.cache_dir=cache"]
    subprocess.run(command, cwd=cli.folder, check=True, timeout=300)
    (run,) = cli.folder.glob("logs/train/runs/*")
    assert len(list(cli.folder.glob("cache/*/*.arrow"))) == 3
    assert [x.name for x in run.glob("provenance*")] == ["provenance.json"]
    assert [("val/loss" in row, "test/loss" in row) for row in history(run)] == [(1, 0), (0, 1)]

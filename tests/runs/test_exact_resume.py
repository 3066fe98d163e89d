"""A run that is killed and resumed ends, bit for bit, as one that was left alone."""

import os
import resource
import signal

import pytest
import torch

from seqlab.weights.checkpoint import read_checkpoint
from tests.helpers import (
    DDP,
    assert_same_run,
    best,
    last,
    logged,
    slow_but_the_first,
    status,
    stored,
)
from tests.processes import Killer, launch

COMMON = [
    "seed=0",
    "data.train_size=112",
    "data.eval_size=20",
    "data.batch_size=8",
    "trainer.max_epochs=3",
    "trainer.accumulate_grad_batches=3",  # leaves an epoch's last step short
    "trainer.log_every_n_steps=1",
    "trainer.enable_progress_bar=false",
    "save_every_n_steps=2",
]
RECIPES = {
    "bow": ["experiment=toy_bow"],
    "lstm": ["experiment=toy_seq2seq", "model.dropout=0.2", "search.max_length=4"],
    "ngram": ["model=ngram", "model.buckets=512", "model.dropout=0.3"],
    "bert": ["experiment=toy_bert"],
}
OTHER_TASKS = {
    "gpt": ["experiment=toy_gpt", "model.dropout=0.1", "max_source_length=32"],
    "lstm tagger": ["experiment=toy_tagging"],
    "bow multilabel": ["experiment=toy_multilabel"],
    "modern": ["model=modern", "model.width=16", "task.initial_mask_rate=0.5"],
}
POINTS = {
    "mid-epoch": ("on_train_batch_end", 23),
    "epoch's end": ("on_train_epoch_end", 2),
    "validation": ("on_validation_batch_end", 2),
    "save": ("save", 5),
}


@pytest.mark.parametrize("point", slow_but_the_first(POINTS))
@pytest.mark.parametrize("name", slow_but_the_first(RECIPES))
def test_a_run_that_is_killed_resumes_exactly(cli, trained, name, point):
    assert_resumes_exactly(cli, trained, RECIPES[name], point)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "point"),  # test_toys.py kills the toy experiments in mid-epoch
    [*((name, "validation") for name in OTHER_TASKS), ("modern", "mid-epoch")],
)
def test_a_killed_language_model_tagger_or_encoder_resumes_exactly(cli, trained, name, point):
    assert_resumes_exactly(cli, trained, OTHER_TASKS[name], point)


def assert_resumes_exactly(cli, trained, settings, point):
    recipe = *settings, *COMMON
    workers = f"data.num_workers={2 * (point == 'mid-epoch')}"  # which have read ahead by then
    codes = launch(cli.folder, *recipe, workers, "hydra.run.dir=cut", killer=Killer(*POINTS[point]))
    assert codes == [-signal.SIGKILL]
    cut, whole = cli.folder / "cut", trained(*recipe)
    assert 0 < stored(cut, "last")["global_step"] < stored(whole, "last")["global_step"]
    assert_same_run(cli.train(f"ckpt_path={last(cut)}"), whole)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lstm", "bow", "bert"])
def test_two_processes_that_are_killed_again_and_again_resume_exactly(cli, name):
    recipe = *RECIPES[name], *COMMON, *DDP, "data.train_size=200", "data.num_workers=1"
    recipe += ("trainer.max_epochs=4", "data.eval_size=40")
    assert launch(cli.folder, *recipe, "hydra.run.dir=whole", ranks=2) == [0, 0]
    cut = cli.folder / "cut"
    points = [("on_train_batch_end", 8), ("on_validation_batch_end", 2), ("save", 3)]
    for point in *points, ("on_train_epoch_end", 1):
        codes = launch(cli.folder, *recipe, "hydra.run.dir=cut", ranks=2, killer=Killer(*point))
        assert codes[0] == -signal.SIGKILL
        recipe = [f"ckpt_path={last(cut)}"]
    assert launch(cli.folder, *recipe, "hydra.run.dir=cut", ranks=2) == [0, 0]
    assert_same_run(cut, cli.folder / "whole")
    assert sorted(path.name for path in last(cut).parent.iterdir()) == ["best.ckpt", "last.ckpt"]
    first, second = (x["cpu"] for x in stored(cut, "last")["progress"]["random"])
    assert not torch.equal(first, second)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "point"),
    [
        (
            "trainer.precision=16-mixed loss_scale.value=1e7 loss_scale.window=2",
            "on_train_batch_end",
        ),
        (
            "trainer.val_check_interval=4 callbacks=early_stopping monitor_mode=max",
            "on_after_backward",
        ),
        ("trainer.val_check_interval=9 trainer.check_val_every_n_epoch=null", "on_train_batch_end"),
        ("trainer.limit_train_batches=7 trainer.max_steps=8", "on_train_batch_end"),
    ],
)
def test_a_resume_is_exact_under_other_trainer_flags(cli, trained, flags, point):
    recipe = *RECIPES["ngram"], *COMMON, *flags.split()
    assert launch(cli.folder, *recipe, "hydra.run.dir=cut", killer=Killer(point, 14)) == [-9]
    assert_same_run(cli.train(f"ckpt_path={last(cli.folder / 'cut')}"), trained(*recipe))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "hook", "nth", "step"),
    [
        (signal.SIGTERM, "on_train_batch_end", 7, 3),  # the first batch of the third step
        (signal.SIGINT, "on_after_backward", 3, 1),
        (signal.SIGTERM, "on_validation_batch_end", 1, 5),
        (signal.SIGTERM, "on_test_batch_end", 1, 15),
    ],
)
def test_a_signal_saves_at_the_next_step(cli, trained, number, hook, nth, step):
    recipe = *RECIPES["ngram"], *COMMON, "data.num_workers=2"
    flags = "save_every_n_steps=null", "hydra.run.dir=cut"
    assert launch(cli.folder, *recipe, *flags, killer=Killer(hook, nth, number)) == [128 + number]
    cut = cli.folder / "cut"
    assert (stored(cut, "last")["global_step"], status(cut)["state"]) == (step, "interrupted")
    assert_same_run(cli.train(f"ckpt_path={last(cut)}"), trained(*recipe))


@pytest.mark.slow
def test_a_signal_to_one_rank_stops_both_and_one_process_can_go_on(cli):
    recipe = *RECIPES["ngram"], *COMMON, *DDP, "hydra.run.dir=cut"
    killer = Killer("on_train_batch_end", 2, signal.SIGTERM)
    assert launch(cli.folder, *recipe, ranks=2, killer=killer, killed_rank=1) == [143, 0]
    run = cli.train(
        f"ckpt_path={last(cli.folder / 'cut')}", "trainer.devices=1", "trainer.strategy=auto"
    )
    assert stored(run, "last")["global_step"] == 1 + 3 + 5 + 5  # 6 of the 14 batches were done


def refuse(*args):
    raise PermissionError(13, "Permission denied")


@pytest.mark.slow
@pytest.mark.parametrize("obstacle", ["full", "unwritable"])
def test_a_failed_save_says_why_and_spares_the_earlier_checkpoint(cli, monkeypatch, obstacle):
    run = cli.train_briefly("model=bow")
    before, limits = last(run).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    more = f"ckpt_path={last(run)}", f"hydra.run.dir={run}", "trainer.max_epochs=2"
    try:
        if obstacle == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) - 50_000, limits[1]))
        else:
            last(run).parent.chmod(0o555)
            if os.geteuid() == 0:  # root can write anywhere
                monkeypatch.setattr(torch, "save", refuse)
        message = cli.error("train", *more)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        last(run).parent.chmod(0o755)
    assert "Could not save" in message
    assert ("too large" if obstacle == "full" else "Permission denied") in message
    assert last(run).read_bytes() == before and read_checkpoint(best(run)).weights
    assert len(list(last(run).parent.iterdir())) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "model=bert_classifier optimizer=muon schedule=cosine optimizer.layer_decay=0.8 "
        "freeze=[segments]",
        "model=bow optimizer=muon schedule=plateau schedule.patience=0 schedule.warmup_steps=2 "
        "monitor_mode=max trainer.val_check_interval=3",
        "model=bow task=regression schedule._target_=torch.optim.lr_scheduler.OneCycleLR "
        "+schedule.max_lr=0.01",
        "model=bow +callbacks.mean._target_=lightning.pytorch.callbacks.EMAWeightAveraging",
    ],
)
def test_a_resume_is_exact_under_other_optimizers_and_schedules(cli, flags):
    recipe, killer = (*flags.split(), *COMMON), Killer("on_train_batch_end", 33)
    assert launch(cli.folder, *recipe, "hydra.run.dir=cut", killer=killer) == [-signal.SIGKILL]
    resumed = cli.train(f"ckpt_path={last(cli.folder / 'cut')}", "trust_checkpoint=true")
    assert_same_run(resumed, cli.train(*recipe))
    assert len(set(logged(resumed, "train/lr"))) > 3

"""A LightningModule and a LightningDataModule that know nothing of seqlab."""

import re
import secrets
import shutil
import signal
import sys

import pytest
import torch
import yaml
from torch.testing import assert_close

from seqlab.cli import report
from seqlab.errors import DIVERGED
from seqlab.reports.summary import read_groups
from tests.conftest import ROOT
from tests.helpers import (
    DDP,
    assert_same_run,
    best,
    last,
    logged,
    metrics,
    slow_but_the_first,
    status,
    stored,
)
from tests.processes import Killer, launch
from tests.wandb_files import read_runs

FOLDER = "--config-dir", ROOT / "examples" / "lightning"
PLAIN = *FOLDER, "model=stripe_net", "data=stripes", "trainer.max_epochs=3", "seed=0"
STEPS = 7  # of an epoch
TRUSTED = "trust_checkpoint=true"  # for the classes that the tests define
EVERY_STEP = "save_every_n_steps=1", "trainer.log_every_n_steps=1"
OWN = "tests.plain_modules"
VARIANTS = {
    "shuffled": [],
    "stateful": [f"data._target_={OWN}.StatefulStripes"],
    "own_generators": [f"data._target_={OWN}.OwnGenerators"],
    "two_optimizers": [f"model._target_={OWN}.TwoOptimizers"],
    "accumulating": ["trainer.accumulate_grad_batches=2"],
    "objects": [
        f"model._target_={OWN}.WithObjects",
        "+model.optimizer={_target_:torch.optim.AdamW,_partial_:true}",
        "+model.head={_target_:torch.nn.Linear,in_features:2,out_features:2}",
    ],
}


def test_a_plain_module_learns_and_its_best_checkpoint_is_scored_again_by_eval(cli):
    run = cli.train(*PLAIN, "trainer.max_epochs=12", "model.lr=0.05")
    scores, losses = metrics(run), logged(run, "val/loss")
    assert scores.keys() == {"val/loss", "val/acc", "test/loss", "test/acc"}
    assert scores["test/acc"] > 0.9
    assert losses[11] != scores["val/loss"] == pytest.approx(min(losses))
    assert stored(run, "last")["global_step"] == 12 * STEPS

    again = metrics(cli.evaluate(*FOLDER, f"ckpt_path={best(run)}"))
    assert again == {name: x for name, x in scores.items() if name.startswith("test/")}
    assert "--config-dir" in cli.error("eval", f"ckpt_path={best(run)}")
    module = sys.modules["stripes"].StripeNet.load_from_checkpoint(best(run))
    assert_close(module.state_dict(), stored(run)["state_dict"])

    (cli.folder / "in.txt").write_text("a\n")
    flags = *FOLDER, f"ckpt_path={best(run)}", "input=in.txt", "output=out.jsonl"
    assert "plain LightningModule" in cli.error("predict", *flags)
    assert "plain LightningModule" in cli.error("train", *FOLDER, f"init_from={best(run)}")


@pytest.mark.parametrize("setting", ["optimizer.lr=0.1", "schedule=constant", "compile=true"])
def test_a_setting_that_a_plain_module_would_ignore_is_an_error(cli, setting):
    message = cli.error("train", *PLAIN, setting)
    assert f"{setting.partition('=')[0]} would have no effect" in message


SEARCH = """# @package _global_
defaults:
  - override /hydra/sweeper: optuna
hydra:
  mode: MULTIRUN
  sweeper:
    direction: ${seqlab.direction:${monitor},${monitor_mode}}
    n_trials: 2
    params:
      model.lr: interval(0.001, 0.1)
"""


@pytest.fixture
def with_own_file(cli):
    def with_own_file(name, text):
        folder = shutil.copytree(FOLDER[1], cli.folder / "conf")
        (folder / name).parent.mkdir()
        (folder / name).write_text(text)
        return "--config-dir", folder, *PLAIN[2:]

    yield with_own_file
    sys.modules.pop("stripes", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "setting"),
    [
        ("optimizer: {lr: 0.1}", "optimizer.lr"),
        ("defaults: [base]", "schedule.warmup_steps"),
        ("defaults: [/experiment/base]", "schedule.warmup_steps"),
        ("defaults: [{override /optimizer: sgd}]", "optimizer"),
    ],
)
def test_an_experiments_setting_that_a_plain_module_would_ignore_is_an_error(
    cli, with_own_file, content, setting
):
    recipe = with_own_file("experiment/mine.yaml", f"# @package _global_\n{content}")
    base = "# @package _global_\nschedule: {warmup_steps: 3}"
    (recipe[1] / "experiment/base.yaml").write_text(base)
    assert f"so {setting} would have no effect" in cli.error("train", *recipe, "experiment=mine")


@pytest.mark.slow
def test_optuna_finds_a_plain_modules_lowest_loss(cli, with_own_file):
    recipe = with_own_file("hparams_search/mine.yaml", SEARCH)
    cli("train", *recipe, "hparams_search=mine", "hydra.sweep.dir=sweep")
    result = yaml.safe_load((cli.folder / "sweep" / "optimization_results.yaml").read_text())
    assert result["best_value"] == min(metrics(cli.folder / "sweep" / x)["val/loss"] for x in "01")


@pytest.mark.slow
def test_a_plain_module_can_be_debugged_and_is_told_if_it_has_no_data(cli):
    assert stored(cli.train(*PLAIN[:-2], "debug=default"), "last")["global_step"] == STEPS
    assert "no train_dataloader" in cli.error("train", *FOLDER, "model=stripe_net")


@pytest.mark.slow
def test_spawned_processes_report_each_split_under_its_own_names(cli):
    run = cli.train(*PLAIN, "trainer=ddp_sim", "trainer.max_epochs=1")
    assert metrics(run).keys() == {"val/loss", "val/acc", "test/loss", "test/acc"}


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    "killer",
    [
        Killer("on_train_epoch_start", 2),
        Killer("on_train_batch_end", STEPS + 4),
        Killer("on_validation_batch_end", 3 * STEPS - 1),
        Killer("on_train_batch_start", 2 * STEPS, signal.SIGTERM),
    ],
    ids=[
        "between_epochs",
        "in_mid_epoch",
        "in_the_last_validation",
        "signalled_in_an_epochs_last_batch",
    ],
)
def test_a_killed_run_resumes_to_the_weights_of_a_whole_one(cli, trained, variant, killer):
    recipe, cut = (*PLAIN, *VARIANTS[variant], *EVERY_STEP), cli.folder / "cut"
    assert launch(cli.folder, *recipe, "hydra.run.dir=cut", killer=killer) in ([-9], [143])
    assert not (cut / "metrics.json").exists()
    cli("train", *FOLDER, f"ckpt_path={last(cut)}", "hydra.run.dir=cut", TRUSTED)
    assert_same_run(cut, trained(*recipe))


@pytest.mark.slow
def test_two_processes_share_the_rows_score_each_once_and_resume_exactly(cli):
    recipe, whole = (*PLAIN, *DDP, *EVERY_STEP, "data.size=201"), cli.folder / "whole"
    assert launch(cli.folder, *recipe, "hydra.run.dir=whole", ranks=2) == [0, 0]
    assert stored(whole, "last")["global_step"] == 3 * 4
    alone = metrics(cli.evaluate(*FOLDER, f"ckpt_path={best(whole)}"))
    assert alone["test/loss"] == pytest.approx(metrics(whole)["test/loss"])

    killer = Killer("on_train_batch_end", 7)
    assert launch(cli.folder, *recipe, "hydra.run.dir=cut", ranks=2, killer=killer)[0] == -9
    assert launch(cli.folder, *recipe, "hydra.run.dir=cut", ranks=2) == [0, 0]
    assert_same_run(cli.folder / "cut", whole)


@pytest.mark.slow
def test_a_sweep_is_tracked_and_reported_with_a_test_over_seeds(cli, capsys, monkeypatch):
    grid = "seed=1,2,3", "model.lr=0.00001,0.01", "logger=wandb", "hydra.sweep.dir=sweep"
    cli("train", "-m", *PLAIN, *grid)
    slow, fast = sorted(read_groups(cli.folder / "sweep"), key=lambda x: x.score("test/acc")[0])
    assert (len(slow.runs), len(fast.runs), fast.value_of("model.lr")) == (3, 3, "0.01")
    job = cli.folder / "sweep" / "0"
    (tracked,) = read_runs(job)
    assert tracked["id"] == status(job)["id"]
    assert tracked["summary"]["test/acc"] == metrics(job)["test/acc"]

    capsys.readouterr()
    arguments = str(cli.folder / "sweep"), "--baseline", "model.lr=0.01", "--metric", "test/acc"
    monkeypatch.setattr(sys, "argv", ["seqlab-report", *arguments])
    report.main()
    scores = [[run.metrics["test/acc"] for run in x.runs] for x in (slow, fast)]
    gap = torch.tensor(scores[0]).mean() - torch.tensor(scores[1]).mean()
    (row,) = [x for x in capsys.readouterr().out.splitlines() if f"{gap:.4f}" in x]
    assert "*" in row


@pytest.mark.slow
@pytest.mark.parametrize(
    "killer",
    [
        Killer("on_train_batch_end", STEPS + 4),
        Killer("on_validation_batch_end", STEPS + 3),
        Killer("on_train_epoch_start", 3),
    ],
    ids=["in_mid_epoch", "in_a_validation", "between_epochs"],
)
def test_figures_over_an_epoch_cover_the_batches_before_a_resume(cli, trained, killer):
    recipe = *PLAIN, f"model._target_={OWN}.EpochFigures", *EVERY_STEP
    whole, cut = trained(*recipe), cli.folder / "cut"
    assert launch(cli.folder, *recipe, "hydra.run.dir=cut", killer=killer) == [-9]
    cli("train", *recipe, "hydra.run.dir=cut")
    assert logged(cut, "train/rows") == [200] * 3
    for name in "train/acc", "train/loss", "val/worst_loss":
        assert logged(cut, name) == pytest.approx(logged(whole, name), rel=1e-6)
    lines = dict(re.findall(r"epoch (\d) .* train/loss (\S+)", (cut / "train.log").read_text()))
    assert [*map(float, lines.values())] == pytest.approx(logged(whole, "train/loss"), abs=1e-4)


SEVEN_ROWS = *PLAIN, f"model._target_={OWN}.ManyFigures", "data.size=7", "data.batch_size=3"


@pytest.mark.slow
@pytest.mark.parametrize("data", ["stripes.Stripes", f"{OWN}.OwnSampler"])
@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_two_processes_have_the_figures_and_the_best_epoch_of_one(cli, trained, data, strategy):
    one, two = trained(*SEVEN_ROWS), cli.folder / "two"
    flags = *SEVEN_ROWS, f"data._target_={data}", "trainer.devices=2", "hydra.run.dir=two"
    if strategy == "ddp":
        assert launch(cli.folder, *flags, "trainer.strategy=ddp", ranks=2) == [0, 0]
    else:
        cli("train", *flags, "trainer.strategy=ddp_spawn")
    assert metrics(two) == metrics(one) and len(metrics(one)) == 22
    assert metrics(two)["val/count"] == metrics(two)["test/rows"] == 7
    for name in (x for x in metrics(one) if x.startswith("val/")):
        assert logged(two, name) == logged(one, name)
    assert stored(two)["epoch"] == stored(one)["epoch"]
    assert len(set(logged(one, "val/loss"))) == 3


@pytest.mark.slow
def test_rows_that_a_loader_divides_itself_and_training_figures_cover_both_ranks(cli, trained):
    flags = *SEVEN_ROWS, "data.size=8", "data.batch_size=4"
    own = f"data._target_={OWN}.DividesItsRows", *DDP, "hydra.run.dir=two"
    assert launch(cli.folder, *flags, *own, ranks=2) == [0, 0]
    for name in "val/loss", "val/rows", "val/highest", "val/auroc", "val/count", "train/label":
        assert logged(cli.folder / "two", name) == pytest.approx(logged(trained(*flags), name))


@pytest.mark.parametrize(
    "pattern",
    slow_but_the_first(["split_each_time", "split_once", "split_by_stage", "new_rows_by_stage"]),
)
def test_no_stage_and_no_later_command_scores_rows_that_were_trained_on(cli, pattern):
    own = f"model._target_={OWN}.Remembers", f"data._target_={OWN}.DrawnInSetup"
    run = cli.train(*PLAIN, *own, f"+data.pattern={pattern}", "trainer.max_epochs=1")
    assert metrics(run)["test/seen"] == metrics(run)["val/seen"] == 0
    assert metrics(run)["val/loss"] == logged(run, "val/loss")[0]
    for split in "validation", "test":
        again = cli.evaluate(*FOLDER, f"ckpt_path={best(run)}", f"split={split}", "seed=5", TRUSTED)
        assert metrics(again).items() < metrics(run).items()


@pytest.mark.slow
def test_a_random_split_is_the_same_for_any_model_and_any_number_of_processes(cli):
    flags = *PLAIN, f"data._target_={OWN}.DrawnInSetup", "+data.pattern=split_once"
    runs = [cli.train(*flags), cli.train(*flags, "model.channels=2"), cli.folder / "two"]
    assert launch(cli.folder, *flags, *DDP, "hydra.run.dir=two", ranks=2) == [0, 0]
    assert len({(run / "scored_rows.json").read_text() for run in runs}) == 1
    other = cli.train(*flags, "seed=1")
    assert (other / "scored_rows.json").read_text() != (runs[0] / "scored_rows.json").read_text()


@pytest.mark.parametrize("callbacks", slow_but_the_first(["default", "none"]))
def test_weights_that_are_not_finite_fail_the_run_under_any_monitor(cli, callbacks):
    flags = "model.lr=inf", "monitor=val/acc", "monitor_mode=max", f"callbacks={callbacks}"
    assert cli.error("train", *PLAIN, *flags, "hydra.run.dir=run").startswith(f"Error: {DIVERGED}")
    assert status(cli.folder / "run")["state"] == "failed" and not [*cli.folder.rglob("*.ckpt")]


@pytest.mark.slow
def test_a_secret_is_in_no_file_and_can_be_given_again(cli, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", secret := secrets.token_hex())
    key = "++model.api_key=${oc.env:MY_API_KEY}"
    loggers = "logger=[csv,tensorboard,wandb]"
    run = cli.train(*PLAIN, f"model._target_={OWN}.WithSecret", key, loggers)
    assert not [x for x in run.rglob("*") if x.is_file() and secret.encode() in x.read_bytes()]
    assert stored(run)["hyper_parameters"]["api_key"] == "<hidden>"

    module = sys.modules[OWN].WithSecret
    module.given = None
    assert metrics(cli.evaluate(*FOLDER, f"ckpt_path={best(run)}", key, TRUSTED))
    assert module.given == secret

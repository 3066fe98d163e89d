"""A LightningModule and a LightningDataModule that know nothing of seqlab."""

import shutil
import signal
import sys

import pytest
import torch
import yaml
from torch.testing import assert_close

from seqlab.cli import report
from seqlab.reports.summary import read_groups
from tests.conftest import ROOT
from tests.helpers import DDP, assert_same_run, best, last, logged, metrics, status, stored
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

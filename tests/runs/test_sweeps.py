import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from filelock import FileLock
from lightning import Callback
from torch.testing import assert_close

from seqlab.data.preprocess import Preprocessor
from seqlab.reports.summary import read_groups
from seqlab.runs import folder as run_folder
from tests.conftest import SMALL
from tests.helpers import history, last, metrics, status, stored, write_splits
from tests.processes import Killer, launch
from tests.wandb_files import read_runs

QUIET = "trainer.enable_progress_bar=false", "trainer.enable_model_summary=false"
BASE = "-m", *SMALL[1:], *QUIET, "model=bow", "hydra.sweep.dir=sweep"


def jobs(cli):
    return sorted((cli.folder / "sweep").glob("[0-9]*"), key=lambda path: int(path.name))


def launches(job):
    return len(list(job.glob("provenance*.json")))


def in_a_process(cli, *arguments):
    command = [Path(sys.executable).with_name("seqlab-train"), *arguments]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run(command, cwd=cli.folder, env=environment, check=True, timeout=400)


def test_a_grid_goes_on_past_failures_and_lists_them(cli, capsys):
    message = cli.error("train", *BASE, "data.batch_size=0,32", "optimizer.lr=1e30,0.01")
    assert "3 of 4 jobs failed" in message
    assert [status(job)["state"] for job in jobs(cli)] == ["failed"] * 3 + ["finished"]
    listed = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Failed")]
    assert ["at least 1" in line for line in listed] == [True, True, False]
    assert "optimizer.lr=1e+30" in listed[2] and "diverged" in listed[2]


@pytest.mark.slow
def test_run_again_it_skips_the_finished_and_resumes_the_cut(cli):
    grid = *BASE, "seed=1,null,3", "trainer.max_epochs=3"
    assert launch(cli.folder, *grid, killer=Killer("on_train_batch_end", 9)) == [-9]
    assert [status(job)["state"] for job in jobs(cli)] == ["finished", "running"]
    seed = status(jobs(cli)[1])["seed"]
    cli("train", *grid)
    assert [launches(job) for job in jobs(cli)] == [1, 2, 1]
    whole = cli.train(*SMALL, "model=bow", "trainer.max_epochs=3", f"seed={seed}")
    assert_close(*(stored(x, "last")["state_dict"] for x in (jobs(cli)[1], whole)), rtol=0, atol=0)


@pytest.mark.slow
def test_a_changed_job_gets_a_folder_of_its_own_and_an_earlier_one_is_found(cli):
    cli("train", *BASE, "seed=1,2")
    first = [(status(job)["id"], metrics(job)) for job in jobs(cli)]
    cli("train", *BASE, "seed=1,2", "optimizer.lr=0.1")
    assert all(metrics(job) != old for job, (_, old) in zip(jobs(cli)[2:], first, strict=True))
    cli("train", *BASE, "seed=0,2,1")
    assert [(status(job)["id"], metrics(job)) for job in jobs(cli)][:2] == first
    assert [(status(x)["seed"], launches(x)) for x in jobs(cli)] == [
        (x, 1) for x in (1, 2, 1, 2, 0)
    ]


@pytest.mark.slow
def test_a_job_whose_data_changed_runs_again(cli):
    grid = "-m", "model=bow", "data=imdb", "data.path=data", "seed=1", "hydra.sweep.dir=sweep"
    counts = []
    for word in "bad", "bad", "poor":
        write_splits(cli.folder / "data", train={"text": ["good", word] * 9, "label": [1, 0] * 9})
        cli("train", *grid, "trainer.max_epochs=1")
        counts.append(len(jobs(cli)))
    assert counts == [1, 1, 2]


@pytest.mark.slow
def test_a_folder_in_use_is_left_alone(cli, monkeypatch):
    monkeypatch.setattr(run_folder, "PATIENCE", 0.1)
    cli("train", *BASE, "seed=1")
    with FileLock(jobs(cli)[0] / ".run.lock"):
        assert "Another job is running" in cli.error("train", *BASE, "seed=1")
    assert status(jobs(cli)[0])["seed"] == 1
    assert status(jobs(cli)[0])["state"] == "finished"
    assert [len(group.runs) for group in read_groups(cli.folder / "sweep")] == [1]


@pytest.mark.slow
def test_a_damaged_status_is_named_and_kept(cli):
    cli("train", *BASE, "seed=1")
    (jobs(cli)[0] / "status.json").write_text("{")
    assert "not a run's status" in cli.error("train", *BASE, "seed=1")
    assert (jobs(cli)[0] / "status.json").read_text() == "{"


@pytest.mark.slow
def test_a_sweep_from_a_checkpoint_makes_new_runs(cli):
    start = cli.train_briefly("model=bow", "schedule=constant")
    more = "trainer.max_epochs=2", "optimizer.lr=0.001,0.01", "hydra.sweep.dir=sweep"
    cli("train", "-m", f"ckpt_path={last(start)}", *more)
    assert len({status(run)["id"] for run in [start, *jobs(cli)]}) == 3
    assert len({metrics(job)["val/loss"] for job in jobs(cli)}) == 2


@pytest.mark.slow
def test_twenty_jobs_tokenise_once_and_are_twenty_wandb_runs(cli, monkeypatch):
    texts, sources = [], Preprocessor.sources
    monkeypatch.setattr(Preprocessor, "sources", lambda _, x: texts.extend(x) or sources(_, x))
    grid = "seed=range(5)", "optimizer.lr=0.001,0.002,0.003,0.004", "data.cache_dir=cache"
    cli("train", *BASE, *grid, "logger=wandb")
    assert len(texts) == 64 + 10 + 10
    runs = [run for job in jobs(cli) for run in read_runs(job)]
    assert len(runs) == len({run["id"] for run in runs}) == 20
    assert len({(run["config"]["seed"], run["config"]["optimizer"]["lr"]) for run in runs}) == 20
    for job, run in zip(jobs(cli), runs, strict=True):
        assert (run["group"], run["summary"]["val/loss"]) == ("sweep", metrics(job)["val/loss"])


@pytest.mark.slow
@pytest.mark.parametrize("monitor", ["val/loss", "val/acc"])
def test_optuna_survives_failed_trials_and_picks_the_best_checkpoint(cli, monitor):
    space = "optimizer.lr=choice(-1,1e30,1e-4,0.3)", "hydra.sweeper.n_trials=8"
    flags = "hparams_search=optuna", f"monitor={monitor}", "trainer.max_epochs=3"
    cli("train", *BASE[1:], *flags, *space)
    done = [job for job in jobs(cli) if status(job)["state"] == "finished"]
    assert len(jobs(cli)) == 8 > len(done) > 1
    assert all(name.startswith("val/") for job in done for name in metrics(job))
    assert not list(cli.folder.glob("sweep/*/predictions.jsonl"))
    pick = min if monitor == "val/loss" else max
    scores = [pick(float(row[monitor]) for row in history(job) if monitor in row) for job in done]
    result = yaml.safe_load((cli.folder / "sweep" / "optimization_results.yaml").read_text())
    assert result["best_value"] == pytest.approx(pick(scores))


@pytest.mark.slow
def test_a_search_in_which_all_fail_says_why(cli):
    flags = "hparams_search=optuna", "hydra.sweeper.n_trials=2", "data.batch_size=0"
    assert "2 of 2 jobs failed" in cli.error("train", *BASE, *flags)


@pytest.mark.slow
@pytest.mark.parametrize("search", ["seed=1,2", "hparams_search=optuna hydra.sweeper.n_trials=2"])
@pytest.mark.parametrize(
    "ranks",
    [
        "trainer.devices=2",
        "trainer.devices=2 trainer.strategy=ddp",
        "trainer=fsdp trainer.devices=2",
    ],
)
def test_ranks_that_would_relaunch_the_sweep_are_refused(cli, search, ranks):
    assert "ddp_spawn" in cli.error("train", *BASE, *search.split(), *ranks.split())


class Witness(Callback):
    """Each rank writes down the learning rate that it trains with."""

    def on_train_start(self, trainer, task):
        rate = trainer.optimizers[0].param_groups[0]["lr"]
        Path(trainer.default_root_dir, f"rank{trainer.global_rank}").write_text(str(rate))


class Preemption(Callback):
    """Signals as SLURM does, in the job's first attempt."""

    def on_train_batch_end(self, trainer, *args):
        if trainer.global_step == 3 and not trainer.ckpt_path:
            os.kill(os.getpid(), signal.SIGTERM)
        if trainer.global_step == 5 and not trainer.ckpt_path:
            os.kill(os.getpid(), signal.SIGUSR2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "ranks",
    [
        "trainer=ddp_sim",
        "hydra/launcher=submitit_local hydra.launcher.tasks_per_node=2 trainer.devices=2",
    ],
)
def test_all_ranks_of_a_trial_train_its_settings(cli, ranks):
    search = "hparams_search=optuna", "hydra.sweeper.n_trials=1", "hydra.sweeper.sampler.seed=null"
    in_a_process(cli, *BASE, *search, *ranks.split(), f"+callbacks.w._target_={__name__}.Witness")
    (job,) = jobs(cli)
    rate = status(job)["settings"]["optimizer.lr"]
    assert [float((job / f"rank{rank}").read_text()) for rank in (0, 1)] == [rate, rate]
    assert status(job)["state"] == "finished"
    assert (job / "train.log").read_text().count("epoch 0  step") == 1  # the first rank's alone


@pytest.mark.slow
def test_submitit_requeues_a_job_which_then_resumes(cli):
    flags = "seed=0", "trainer.max_epochs=2", "data.batch_size=16"
    cut = "hydra/launcher=submitit_local", f"+callbacks.p._target_={__name__}.Preemption"
    in_a_process(cli, *BASE, *flags, *cut)
    (job,) = jobs(cli)
    assert launches(job) == 2
    assert all(f"Saved step {step}" in (job / "train.log").read_text() for step in (3, 5))
    whole = cli.train(*SMALL, "model=bow", *flags)
    assert_close(*(stored(x, "last")["state_dict"] for x in (job, whole)), rtol=0, atol=0)


def test_the_slurm_launcher_is_set_to_requeue(cli, capsys):
    cli("train", "hydra/launcher=slurm", "--cfg", "hydra", "-p", "hydra.launcher")
    launcher = yaml.safe_load(capsys.readouterr().out)
    assert launcher["_target_"].endswith("SlurmLauncher") and launcher["max_num_timeout"] > 0

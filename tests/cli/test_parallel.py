"""hydra/launcher=parallel, with real processes."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
import yaml
from lightning import Callback

from seqlab.cli.parallel.launch import slot_variables
from seqlab.errors import InputError
from seqlab.reports.runs import find_runs
from tests.conftest import ROOT, SMALL
from tests.helpers import assert_same_run, last, status
from tests.processes import launch
from tests.study.test_command import EXAMPLE, PLAN

TWO_SLOTS = "hydra/launcher=parallel", "hydra.launcher.jobs=2", "hydra.launcher.threads=1"
SWEEP = "-m", "model=bow", *SMALL[1:], "data.batch_size=8", "hydra.sweep.dir=sweep"


@pytest.fixture(autouse=True)
def importable_in_a_slot(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


def callback(name, **arguments):
    given = "".join(f",{key}:{value}" for key, value in arguments.items())
    return f"+callbacks.x={{_target_:{__name__}.{name}{given}}}"


class Trouble(Callback):
    """In the third step of the run with that seed, if a file in the working folder asks for it."""

    def __init__(self, seed):
        self.seed = seed

    def on_train_batch_end(self, trainer, *args):
        if torch.initial_seed() != self.seed or trainer.global_step != 3:
            return
        if os.access("always", os.F_OK) or self.asks("worker"):
            os.kill(os.getpid(), signal.SIGKILL)
        if self.asks("launcher"):
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(60)

    def asks(self, name):
        try:
            Path(name).rmdir()
        except FileNotFoundError:
            return False
        return True


class Meeting(Callback):
    """Each job notes what it sees, and waits in its second step until `count` jobs have."""

    def __init__(self, count, interrupts=False):
        self.count, self.interrupts = count, interrupts

    def on_train_batch_end(self, trainer, *args):
        if trainer.global_step != 2:
            return
        seen = {"gpu": os.environ.get("CUDA_VISIBLE_DEVICES"), "threads": torch.get_num_threads()}
        seen |= {"process": os.getpid(), "start": time.time()}
        with Path("arrived").open("a") as file:
            file.write(".")
        while Path("arrived").stat().st_size < self.count and time.time() < seen["start"] + 80:
            time.sleep(0.05)
        if self.interrupts:
            if torch.initial_seed() == 1:
                subprocess.run(f"kill -2 -{os.getpgrp()}", shell=True, start_new_session=True)
            time.sleep(3)
        text = json.dumps(seen | {"end": time.time()})
        Path(trainer.default_root_dir, "seen.json").write_text(text)


def test_slots_share_the_cores_and_the_gpus(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(16), raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    found = [(x["CUDA_VISIBLE_DEVICES"], x["OMP_NUM_THREADS"]) for x in slot_variables(None, None)]
    assert found == [("3", "8"), ("5", "8")]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert [x["OMP_NUM_THREADS"] for x in slot_variables(None, None)] == ["4"] * 4
    with pytest.raises(InputError, match="jobs is a whole number"):
        slot_variables(0, None)


@pytest.mark.slow
def test_four_slots_on_two_gpus_have_two_jobs_on_each_and_never_more(cli, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    slots = "hydra/launcher=parallel", "hydra.launcher.jobs=4", "hydra.launcher.threads=1"
    cli("train", *SWEEP, "seed=range(8)", "trainer=cpu", *slots, callback("Meeting", count=4))
    jobs = [json.loads(path.read_text()) for path in cli.folder.glob("sweep/*/seen.json")]
    assert len(jobs) == 8 and len({job["process"] for job in jobs}) == 4
    assert {(job["gpu"], job["threads"]) for job in jobs} == {("0", 1), ("1", 1)}
    for gpu in "01":
        own = [job for job in jobs if job["gpu"] == gpu]
        assert len({job["process"] for job in own}) == 2
        assert max(sum(x["start"] <= job["start"] <= x["end"] for x in own) for job in own) == 2


@pytest.mark.slow
def test_a_job_that_kills_its_process_takes_no_other_with_it(cli):
    (cli.folder / "always").mkdir()
    with pytest.raises(SystemExit, match=r"1 of 3 jobs failed.*Memory may have run out"):
        cli("train", *SWEEP, "seed=1,2,3", *TWO_SLOTS, callback("Trouble", seed=1))
    states = [status(cli.folder / f"sweep/{number}")["state"] for number in range(3)]
    assert states == ["failed", "finished", "finished"]


@pytest.mark.slow
def test_ctrl_c_saves_each_running_job_and_starts_no_other(cli):
    sweep = *SWEEP, "seed=1,2,3", callback("Meeting", count=2, interrupts=True)
    assert launch(cli.folder, *sweep, *TWO_SLOTS) == [130]
    folders = sorted(cli.folder.glob("sweep/[0-9]"))
    assert [status(folder)["state"] for folder in folders] == ["interrupted"] * 2
    for seed, folder in enumerate(folders, 1):
        resumed = cli.train(f"ckpt_path={last(folder)}", "~callbacks.x", "trust_checkpoint=true")
        assert_same_run(resumed, cli.train(*SWEEP[1:-1], f"seed={seed}"))


@pytest.mark.slow
def test_a_study_whose_launcher_or_worker_is_killed_gives_the_same_table(cli, run_study):
    plan = PLAN | {"common": [*PLAN["common"], "save_every_n_steps=1", callback("Trouble", seed=2)]}
    run_study(plan | {"output": "whole"})
    (cli.folder / "plan.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
    (cli.folder / "launcher").mkdir()
    assert launch(cli.folder, "plan.yaml", *TWO_SLOTS, command="study") == [-signal.SIGKILL]
    assert "running" in {run.status.state for run in find_runs([cli.folder / "out"])}

    (cli.folder / "worker").mkdir()
    assert "12 of 12 jobs done" in run_study(plan, *TWO_SLOTS)
    assert not (cli.folder / "worker").exists()
    ours, theirs = ((cli.folder / x / "table.csv").read_bytes() for x in ("out", "whole"))
    assert ours == theirs


@pytest.mark.slow
def test_a_search_over_a_plain_module_keeps_its_slots(cli):
    pytest.importorskip("optuna")
    search = "-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "hydra.sweeper.n_jobs=2"
    search += ("model.lr=interval(0.001,0.1)",)
    own = "model=stripe_net", "data=stripes", "trainer.max_epochs=1", "hydra.sweep.dir=sweep"
    slots = *TWO_SLOTS[:2], "hydra.launcher.threads=2"  # where the tests' own environment has 1
    cli("train", *EXAMPLE, *search, *own, *slots, callback("Meeting", count=2))
    jobs = [json.loads(path.read_text()) for path in cli.folder.glob("sweep/*/seen.json")]
    assert len(jobs) == 4 and len({job["process"] for job in jobs}) == 2
    assert {job["threads"] for job in jobs} == {2}
    found = yaml.safe_load((cli.folder / "sweep/optimization_results.yaml").read_text())
    losses = [run.metrics["val/loss"] for run in find_runs([cli.folder / "sweep"])]
    assert found["best_value"] == min(losses)

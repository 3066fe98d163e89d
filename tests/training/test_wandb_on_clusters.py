"""wandb without a network, with a slow one, and across resumes. Each job has its own process."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from lightning import Callback

from tests.conftest import ROOT, SMALL
from tests.helpers import best, last, status, stored
from tests.processes import Killer, free_port, launch
from tests.wandb_files import read_runs
from tests.wandb_server import login_at, serving

pytestmark = pytest.mark.slow
RECIPE = *SMALL, "experiment=toy_bow", "logger=wandb", "trainer.log_every_n_steps=1"


def train(cli, folder, *flags, variables=None, code=0, **options):
    flags = *flags, f"hydra.run.dir={folder}"
    assert launch(cli.folder, *flags, variables=[variables or {}], **options) == [code]
    return cli.folder / folder


def ids(run):
    return {x["id"] for x in read_runs(run)}


def steps(run):
    rows = [row for x in read_runs(run) for row in x["history"]]
    return [row["trainer/global_step"] for row in rows if "train/loss" in row]


def test_a_login_without_a_network_logs_offline_and_says_so(cli):
    nowhere = login_at(free_port())
    run = train(cli, "run", *RECIPE, variables=nowhere)
    assert steps(run) == [0, 1] and "so logging offline" in (run / "train.log").read_text()
    train(cli, "online", *RECIPE, "logger.wandb.offline=false", variables=nowhere, code=1)


def test_a_disabled_wandb_logs_nothing(cli):
    run = train(cli, "run", *RECIPE, variables={"WANDB_MODE": "disabled"})
    assert not list(run.rglob("*.wandb")) and status(run)["state"] == "finished"


def test_an_agents_id_outlasts_a_resume_and_each_further_branch_is_a_run_of_its_own(cli):
    first = train(cli, "first", *RECIPE, variables={"WANDB_RUN_ID": "fromagent"})
    more = f"ckpt_path={last(first)}", "trainer.max_epochs=2"
    resumed, branch = train(cli, "one", *more), train(cli, "two", *more, "optimizer.lr=0.1")
    assert ids(first) == ids(resumed) == {"fromagent"} != ids(branch)
    assert (steps(resumed), steps(branch)) == ([2, 3], [0, 1, 2, 3])
    again = train(cli, "three", f"ckpt_path={last(branch)}", "trainer.max_epochs=3")
    assert ids(again) == ids(branch)


def test_a_checkpoint_that_the_run_has_passed_starts_a_branch(cli):
    first = train(cli, "first", *RECIPE, "trainer.max_epochs=3", "monitor_mode=max")
    assert ids(train(cli, "branch", f"ckpt_path={best(first)}")) != ids(first)


@pytest.mark.parametrize("logger", ["wandb", "[csv,wandb]"])
def test_a_resume_fills_the_gap_that_a_kill_has_left(cli, logger):
    flags = [x for x in RECIPE if x != "logger=wandb"]
    flags += [f"logger={logger}", "data.batch_size=2", "save_every_n_steps=20"]
    run = train(cli, "run", *flags, killer=Killer("on_train_batch_end", 25), code=-signal.SIGKILL)
    for path in run.rglob("*.wandb"):  # as if none of it had reached the disk
        path.unlink()
    assert steps(train(cli, "run", *flags)) == list(range(32))


def test_a_run_that_was_deleted_on_the_site_goes_on_as_a_new_one(cli):
    with serving() as server:
        # Stopped before the results, whose table this server could not take.
        killer = Killer("on_train_batch_end", 1, signal.SIGTERM)
        stopped = {"variables": server.variables, "killer": killer, "code": 143}
        first = train(cli, "first", *RECIPE, **stopped)
        assert server.runs == [status(first)["id"]]
        server.deleted |= {*server.runs}
        more = f"ckpt_path={last(first)}", "trainer.max_epochs=2"
        second = train(cli, "second", *more, **stopped)
        assert len(server.runs) == 2 and not read_runs(second)  # which reads offline runs


def test_a_preempted_run_has_not_failed(cli):
    killer = Killer("on_train_batch_end", 1, signal.SIGTERM)
    run = train(cli, "run", *RECIPE, killer=killer, code=143)
    assert [x["exit_code"] for x in read_runs(run)] == [0]


def test_a_preempted_job_does_not_wait_for_an_upload_that_hangs(cli):
    with serving() as server:
        server.is_quick.clear()
        killer = Killer("on_train_batch_end", 1, signal.SIGTERM)
        run = train(cli, "run", *RECIPE, variables=server.variables, killer=killer, code=143)
    assert server.streamed and "took too long" in (run / "train.log").read_text()
    assert status(run)["state"] == "interrupted" and last(run).exists()


class TermToAll(Callback):
    """As SLURM sends it: also to wandb's helper, which is in a process group of its own."""

    def on_before_backward(self, trainer, task, loss):
        if trainer.global_step == 0:
            own = psutil.Process()
            for process in *own.children(), own:
                process.terminate()
            assert psutil.wait_procs(own.children(), timeout=20)[0]


@pytest.mark.parametrize("logged_every", [1, 50])
def test_a_job_saves_though_sigterm_has_also_ended_wandbs_helper(cli, logged_every):
    flags = *RECIPE, f"trainer.log_every_n_steps={logged_every}", "hydra.run.dir=run"
    flags += (f"+callbacks.term._target_={__name__}.TermToAll",)
    command = [Path(sys.executable).with_name("seqlab-train"), *flags]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    environment.pop("WANDB_SERVICE", None)
    done = subprocess.run(command, cwd=cli.folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 143 and "Traceback" not in done.stdout + done.stderr
    assert "helper process has ended" in done.stdout
    assert stored(cli.folder / "run", "last")["global_step"] == 1

"""The sbatch scripts, the launcher and a study, under a real slurmctld."""

import csv
import time
from pathlib import Path

import pytest
import yaml
from lightning import Callback

from seqlab.training.signals import StopOnSignal
from tests.conftest import ROOT
from tests.families import skip_if_left_out
from tests.helpers import assert_same_run, last, status, stored
from tests.runs.test_slurm import RECIPE, ranks_of
from tests.slurm_cluster import running, wait_for

pytestmark = pytest.mark.slow
WAITING = f"+callbacks.wait._target_={__name__}.WaitForSignal"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    skip_if_left_out(RECIPE)
    with running(tmp_path_factory.mktemp("slurm")) as started:
        yield started


class WaitForSignal(Callback):
    """Stands for a long run: the first launch stays at step 5 until SLURM has sent a signal."""

    def on_train_batch_end(self, trainer, *args):
        if trainer.global_step == 5 and not trainer.ckpt_path:
            (stopper,) = (x for x in trainer.callbacks if isinstance(x, StopOnSignal))
            Path("waiting").touch()
            while not stopper.received:
                time.sleep(0.1)


def submit(cluster, cli, options, script, *flags):
    script = ROOT / "scripts" / f"{script}.sbatch"
    command = "sbatch", "--parsable", *options.split(), script, *RECIPE, "trainer.accelerator=cpu"
    job = cluster.run(*command, *flags, cwd=cli.folder)
    return job, cli.folder / "logs/slurm" / job


def output_of(cli, job):
    return (cli.folder / f"slurm-{job}.out").read_bytes().decode()


@pytest.mark.parametrize(
    ("script", "options", "flags"),
    [
        ("one_node", "--gpus-per-node=2", "trainer.devices=2 trainer.strategy=ddp"),
        ("one_node", "--gpus-per-node=2", "trainer.devices=2 trainer.strategy=ddp_spawn"),
        ("several_nodes", "--ntasks-per-node=1 --gpus-per-node=1", ""),
    ],
)
def test_the_sbatch_scripts_train_one_run_on_two_ranks(cluster, cli, script, options, flags):
    job, run = submit(cluster, cli, options, script, *flags.split())
    assert cluster.end_of(job) == "COMPLETED", output_of(cli, job)
    assert [*cli.folder.glob("logs/*/*")] == [run] and "\r" not in output_of(cli, job)
    assert (status(run)["state"], ranks_of(run)) == ("finished", 2)
    assert stored(run, "last")["global_step"] == 12


def test_a_job_is_requeued_at_its_time_limit_and_resumes_exactly(cluster, cli, trained):
    job, run = submit(cluster, cli, "--time=2 --signal=USR1@45", "one_node", WAITING)
    assert cluster.end_of(job) == "COMPLETED", output_of(cli, job)
    assert cluster.field(job, "Restarts") == "1" and "Saved step 5" in output_of(cli, job)
    assert_same_run(run, trained(*RECIPE))


def test_scancel_saves_and_does_not_requeue(cluster, cli, trained):
    job, run = submit(cluster, cli, "", "one_node", WAITING, "logger=[csv,wandb]")
    assert wait_for((cli.folder / "waiting").exists, 120), output_of(cli, job)
    cluster.run("scancel", job)
    assert cluster.end_of(job) == "CANCELLED" and cluster.field(job, "Restarts") == "0"
    assert (status(run)["state"], stored(run, "last")["global_step"]) == ("interrupted", 5)
    assert "Traceback" not in output_of(cli, job)
    assert_same_run(
        cli.train(f"ckpt_path={last(run)}", "logger=csv", "trust_checkpoint=true"), trained(*RECIPE)
    )


def test_a_study_runs_its_jobs_through_the_slurm_launcher(cluster, cli):
    plan = {"output": "out", "common": [x for x in RECIPE if x != "seed=0"], "metric": "acc"}
    plan |= {"methods": {"plain": [], "narrow": ["model.embedding_size=2"]}}
    plan |= {"tune": {"optimizer.lr": [0.01]}, "trials": 1, "seeds": 2, "searches": 1}
    (cli.folder / "plan.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
    shown = cluster.run("seqlab-study", "plan.yaml", "hydra/launcher=slurm", cwd=cli.folder)
    assert "6 of 6 jobs done" in shown
    assert len([*cli.folder.glob("out/*/.submitit/*/*_0_log.out")]) == 6
    rows = csv.DictReader((cli.folder / "out/table.csv").read_text().splitlines())
    assert [(x["method"], x["finished"]) for x in rows] == [("plain", "2"), ("narrow", "2")]

"""SLURM's signals at chosen steps, which a real SLURM cannot time, so its variables are faked."""

import os
import signal
import sys
from pathlib import Path

import pytest

from seqlab.runs.job import Job
from tests.helpers import assert_same_run, history, last, status, stored
from tests.processes import Killer, free_port, launch

RECIPE = [
    "experiment=toy_bow",
    "seed=0",
    "data.train_size=96",
    "data.eval_size=40",
    "data.batch_size=8",
    "trainer.max_epochs=2",
    "trainer.log_every_n_steps=1",
]


@pytest.fixture
def slurm(tmp_path):
    """The variables of one task. What `scontrol` is asked goes to the file `asked`."""
    (folder := tmp_path / "bin").mkdir()
    (folder / "scontrol").write_text(f'#!/bin/sh\necho "$@" >> "{tmp_path}/asked"\n')
    (folder / "scontrol").chmod(0o755)
    path = os.pathsep.join(map(str, [folder, Path(sys.executable).parent, os.environ["PATH"]]))
    port = free_port()

    def variables(task=0, nodes=1, per_node=1, **more):
        values = {"JOB_ID": 77, "JOB_NAME": "job", "NODELIST": "127.0.0.1", "NNODES": nodes}
        values |= {"NTASKS": nodes * per_node, "STEP_NUM_TASKS": nodes * per_node}
        values |= {"NTASKS_PER_NODE": per_node, "PROCID": task}
        values |= {"NODEID": task // per_node, "LOCALID": task % per_node} | more
        named = {f"SLURM_{name}": str(x) for name, x in values.items()}
        return named | {"PATH": path, "MASTER_PORT": port}

    return variables


def asked(cli):
    return (cli.folder / "asked").read_text() if (cli.folder / "asked").exists() else ""


def ranks_of(run):
    return len(stored(run, "last")["progress"]["random"])


@pytest.mark.parametrize(
    ("variables", "is_first"),
    [
        ("RANK=0 LOCAL_RANK=0 SLURM_PROCID=1", True),
        ("RANK=1 LOCAL_RANK=0 SLURM_PROCID=0", False),
        ("RANK=0 LOCAL_RANK=1", False),
        ("LOCAL_RANK=1 SLURM_PROCID=0", False),
        ("LOCAL_RANK=0 NODE_RANK=1", False),
        ("SLURM_PROCID=1", False),
        ("SLURM_PROCID=0", True),
    ],
)
def test_the_first_rank_is_known_from_any_launchers_variables(monkeypatch, variables, is_first):
    for pair in variables.split():
        monkeypatch.setenv(*pair.split("="))
    assert Job().is_first_rank == is_first


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hook", "nth", "flags", "step"),
    [
        ("on_train_batch_end", 5, "", 5),
        ("on_validation_batch_end", 7, "", 24),  # in the last validation
        ("on_validation_batch_end", 7, "trainer.max_steps=17", 17),
        ("on_validation_batch_end", 12, "trainer.val_check_interval=7", 24),
        ("on_test_batch_end", 1, "", 24),
    ],
)
def test_a_job_that_is_warned_saves_requeues_and_resumes(
    cli, trained, slurm, hook, nth, flags, step
):
    recipe, run = [*RECIPE, *flags.split()], cli.folder / "job"
    command, killer = (cli.folder, *recipe, "hydra.run.dir=job"), Killer(hook, nth, signal.SIGUSR1)
    assert launch(*command, variables=[slurm()], killer=killer) == [0]
    assert (asked(cli), status(run)["state"]) == ("requeue 77\n", "interrupted")
    assert stored(run, "last")["global_step"] == step
    assert stored(run, "last")["progress"]["position"]["unvalidated"] == ("valid" in hook)

    for _ in range(2):  # the second time, it has finished
        assert launch(*command, variables=[slurm(RESTART_COUNT=1)]) == [0]
    assert not (run / "provenance.3.json").exists()
    assert_same_run(run, trained(*recipe))


@pytest.mark.slow
@pytest.mark.parametrize(("nodes", "per_node"), [(1, 2), (2, 1)])
def test_two_slurm_tasks_save_requeue_and_resume_exactly(cli, slurm, nodes, per_node):
    flags = f"trainer.num_nodes={nodes}", f"trainer.devices={per_node}", "trainer.strategy=ddp"
    tasks = [slurm(task, nodes, per_node, ARRAY_JOB_ID=70, ARRAY_TASK_ID=7) for task in (0, 1)]

    def run(folder, **options):
        flag = f"hydra.run.dir={folder}"
        assert launch(cli.folder, *RECIPE, *flags, flag, variables=tasks, **options) == [0, 0]
        return cli.folder / folder

    run("job", killer=Killer("on_train_batch_end", 4, signal.SIGUSR1), killed_rank=1)
    assert asked(cli) == "requeue 70_7\n"
    assert_same_run(run("job"), run("whole"))
    assert ranks_of(cli.folder / "job") == 2 and (cli.folder / "job/provenance.2.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_same_command_resumes_a_run_that_was_stopped(cli, trained, slurm, number):
    """SIGTERM may come from scancel, so it requeues nothing."""
    command, run = (*RECIPE, "hydra.run.dir=job"), cli.folder / "job"
    killer = Killer("on_train_batch_end", 15, number)
    assert launch(cli.folder, *command, variables=[slurm()], killer=killer) != [0]
    cli("train", *command)
    assert not asked(cli)
    assert_same_run(run, trained(*RECIPE))


@pytest.mark.slow
def test_other_settings_or_another_checkpoint_do_not_resume_it(cli, trained):
    killer, run = Killer("on_train_batch_end", 15, signal.SIGTERM), cli.folder / "job"
    assert launch(cli.folder, *RECIPE, "hydra.run.dir=job", killer=killer) == [143]
    more = f"ckpt_path={last(trained(*RECIPE))}", "trainer.max_epochs=4"
    for other in (*RECIPE, "optimizer.lr=0.1"), more:
        assert "holds another run" in cli.error("train", *other, "hydra.run.dir=job")
    assert stored(run, "last")["global_step"] == 15

    run = cli.folder / "more"
    assert launch(cli.folder, *more, "hydra.run.dir=more", killer=killer) == [143]
    cli("train", *more, "hydra.run.dir=more")
    assert history(run) == history(cli.train(*more))


@pytest.mark.slow
def test_a_folder_that_is_named_after_the_time_is_not_requeued(cli, slurm):
    killer = Killer("on_train_batch_end", 2, signal.SIGUSR1)
    assert launch(cli.folder, *RECIPE, variables=[slurm()], killer=killer) == [138]
    assert not asked(cli)


@pytest.mark.slow
def test_torchruns_first_rank_writes_the_folder_from_any_task(cli, slurm):
    variables = slurm(task=1, nodes=2) | {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1"}
    variables |= {"TORCHELASTIC_RUN_ID": "x", "GROUP_RANK": "0"}
    assert launch(cli.folder, *RECIPE, "hydra.run.dir=job", variables=[variables]) == [0]
    assert status(cli.folder / "job")["state"] == "finished"
    assert (cli.folder / "job/config.yaml").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [("trainer=ddp_sim", "would spawn more"), ("trainer=cpu", "srun starts 2 processes")],
)
def test_tasks_that_would_not_be_ranks_of_one_run_are_refused(
    cli, slurm, monkeypatch, flags, cause
):
    for name, value in slurm(per_node=2).items():
        monkeypatch.setenv(name, value)
    assert cause in cli.error("train", *RECIPE, flags)

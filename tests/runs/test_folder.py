"""The one rule for a folder: start, resume, skip or refuse, and never move a file."""

from contextlib import ExitStack

import pytest
from matplotlib.figure import Figure

from seqlab.errors import InputError
from seqlab.runs import folder as run_folder
from seqlab.runs.folder import note_failure, open_run_folder
from seqlab.runs.job import Job
from seqlab.runs.status import Status, read_status
from seqlab.tasks.base import Task
from tests.conftest import SMALL
from tests.helpers import assert_same_run, best, metrics, status
from tests.processes import Killer, launch

BOW = *SMALL, "model=bow"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*") if path.is_file()}


def results(folder):
    logs = ".lock", ".log"
    return {
        x: y
        for x, y in contents(folder).items()
        if x.suffix not in logs and ".hydra" not in x.parts
    }


def test_a_run_starts_beside_the_users_files_and_leaves_them_alone(cli):
    for name in "csv/reviews.csv", "checkpoints/mine.ckpt", "notes.txt":
        (cli.folder / name).parent.mkdir(exist_ok=True)
        (cli.folder / name).write_text("mine")
    before = contents(cli.folder)
    cli("train", *BOW, "hydra.run.dir=.")
    assert metrics(cli.folder) and before.items() <= contents(cli.folder).items()


def test_a_tasks_picture_replaces_only_the_runs_earlier_one(cli, monkeypatch, pictures):
    monkeypatch.setattr(Task, "pictures", lambda *_: {"errors": Figure()})
    (cli.folder / "errors.png").write_text("mine")
    cli("train", *SMALL, "experiment=toy_regression", "hydra.run.dir=.")  # it draws twice
    assert (cli.folder / "errors.png").read_text() == "mine"
    assert sorted(x.name for x in cli.folder.glob("*.png")) == ["errors.2.png", "errors.png"]

    before = results(cli.folder)
    assert "holds another run" in cli.error("train", *BOW, "hydra.run.dir=.")
    with pytest.raises(InputError, match="a run's own file"):
        run_folder.refuse_to_overwrite_a_run(cli.folder / "errors.2.png")
    assert results(cli.folder) == before


def test_a_run_that_would_overwrite_a_users_file_is_refused(cli):
    (cli.folder / "config.yaml").write_text("mine")
    assert "would overwrite" in cli.error("train", *BOW, "hydra.run.dir=.")
    assert (cli.folder / "config.yaml").read_text() == "mine"


def test_a_finished_run_is_skipped_and_another_is_refused_with_the_difference(cli, capsys):
    run = cli.train(*BOW)
    here, scores, weights = f"hydra.run.dir={run}", metrics(run), best(run).read_bytes()
    cli("train", *BOW, here)
    assert "has finished before" in capsys.readouterr().out
    before = contents(run)
    assert "seed=0, not 1" in cli.error("train", *BOW, here, "seed=1")
    assert "holds another run" in cli.error("eval", f"ckpt_path={best(run)}", here)
    assert contents(run) == before
    assert (metrics(run), best(run).read_bytes()) == (scores, weights)


def test_a_mistyped_command_can_be_corrected_in_the_same_folder(cli):
    assert "lr" in cli.error("train", *BOW, "hydra.run.dir=run", "optimizer.lr=fast")
    cli("train", *BOW, "hydra.run.dir=run")
    assert status(cli.folder / "run")["state"] == "finished"


@pytest.mark.slow
def test_the_same_command_resumes_an_unfinished_run(cli):
    recipe = *BOW, "trainer.max_epochs=3", "save_every_n_steps=1"
    killer = Killer("on_train_batch_end", 4)
    assert launch(cli.folder, *recipe, "hydra.run.dir=cut", killer=killer) == [-9]
    cli("train", *recipe, "hydra.run.dir=cut")
    assert (cli.folder / "cut" / "provenance.2.json").exists()
    assert_same_run(cli.folder / "cut", cli.train(*recipe))


# The ranks of a sweep's job reach its folder in any order, and another sweep may be running.


@pytest.fixture
def job_of(tmp_path, monkeypatch):
    monkeypatch.setattr(run_folder, "PATIENCE", 0.1)
    monkeypatch.setattr("seqlab.outputs.files.QUIET_SECONDS", 0.01)

    def job_of(launch, rank):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        return Job(sweep=tmp_path, launch=launch, name="0")

    return job_of


def open_for(job, rate):
    return open_run_folder(job.sweep / "0", Status({"optimizer.lr": rate}, data={}), {}, job)


@pytest.mark.parametrize("rank", [0, 1])
def test_no_rank_of_another_sweep_touches_a_running_job(job_of, tmp_path, rank):
    with open_for(job_of("running", 0), 0.1) as running:
        before, late = results(running.path), job_of("late", rank)
        with pytest.raises(InputError, match="Another job is running"), open_for(late, 0.1):
            pass
        note_failure(tmp_path / "0", Status({"optimizer.lr": 0.1}, {}, error="refused"), late)
        with open_for(job_of("other", rank), 0.2) as other:
            assert other.path != running.path
        assert results(running.path) == before
    failed = [x for x in tmp_path.glob("*/") if x.is_dir() and read_status(x).state == "failed"]
    assert len(failed) == (rank == 0)  # one for the job, not one a rank


@pytest.mark.parametrize("ranks", [(0, 1, 2), (1, 0, 2), (2, 1, 0)])
def test_ranks_agree_in_any_order_and_keep_what_was_there(job_of, tmp_path, ranks):
    with open_for(job_of("earlier", 0), 0.1) as earlier:
        pass
    with ExitStack() as running:
        folders = [running.enter_context(open_for(job_of("now", x), 0.2)) for x in ranks]
        assert {(x.path, x.status.id) for x in folders} == {(tmp_path / "1", folders[0].status.id)}
    assert read_status(tmp_path / "0").id == earlier.status.id

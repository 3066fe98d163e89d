"""The ranks of a sweep's job reach its folder in any order, and another sweep may be in it."""

from contextlib import ExitStack

import pytest

from seqlab.errors import InputError
from seqlab.runs import folder as run_folder
from seqlab.runs.folder import RunFolder, Status, read_status
from seqlab.runs.job import Job


@pytest.fixture
def folder_of(tmp_path, monkeypatch):
    monkeypatch.setattr(run_folder, "PATIENCE", 0.1)
    monkeypatch.setattr("seqlab.outputs.locks.QUIET_SECONDS", 0.01)

    def folder_of(launch, rank, number=0):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        return RunFolder(tmp_path / str(number), Job(sweep=tmp_path, launch=launch))

    return folder_of


def job(rate):
    return Status({"optimizer.lr": rate}, data={})


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*") if path.suffix != ".lock"}


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("rate", [0.1, 0.2])
def test_no_rank_of_another_sweep_touches_a_running_job(folder_of, tmp_path, rank, rate):
    with folder_of("running", 0).claimed(job(0.1), "same_job"):
        (tmp_path / "0" / "config.yaml").write_text("seed: 1")
        before, late = contents(tmp_path / "0"), folder_of("late", rank)
        with (
            pytest.raises(InputError, match="Another job is running"),
            late.claimed(job(rate), "same_job"),
        ):
            pass
        late.note_failure(job(rate), "refused")
        assert contents(tmp_path / "0") == before
    refusals = [read_status(path).state for path in tmp_path.glob("refused/*")]
    assert refusals == (["failed"] if rank == 0 else [])  # one for the job, not one a rank


def test_nor_does_a_job_of_the_same_sweep_that_was_given_the_same_folder(folder_of, tmp_path):
    with folder_of("one", 0).claimed(job(0.1), "same_job") as running:
        with (
            pytest.raises(InputError, match="Another job is running"),
            folder_of("one", 1).claimed(job(0.2), "same_job"),
        ):
            pass
        assert read_status(tmp_path / "0") == running


@pytest.mark.parametrize("ranks", [(0, 1, 2), (1, 0, 2), (2, 1, 0)])
def test_ranks_agree_in_any_order_and_keep_what_was_there(folder_of, tmp_path, ranks):
    with folder_of("earlier", 0).claimed(job(0.1), "same_job") as earlier:
        pass
    with ExitStack() as running:
        claims = (folder_of("now", rank).claimed(job(0.2), "same_job") for rank in ranks)
        assert len({running.enter_context(claim).id for claim in claims}) == 1
    assert [read_status(path).id for path in tmp_path.glob("0/replaced/*")] == [earlier.id]


def test_a_later_rank_does_not_fetch_a_job_that_is_running_elsewhere(folder_of, tmp_path):
    with folder_of("running", 0).claimed(job(0.1), "same_job") as running:
        with folder_of("late", 1, number=1).claimed(job(0.1), "same_job") as late:
            assert late.id != running.id
        assert read_status(tmp_path / "0") == running

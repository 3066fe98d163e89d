"""What a job prints when its output is a file, and when it has to wait."""

import re
import threading

import pytest
from filelock import FileLock

from seqlab.outputs import files, terminal
from seqlab.outputs.files import replacing
from tests.helpers import best, logged


@pytest.mark.slow
def test_progress_is_a_plain_line_now_and_then(cli, capsys, monkeypatch):
    monkeypatch.setattr(terminal, "SECONDS_BETWEEN_LINES", 0)
    run = cli.train_briefly("model=bow")
    shown = capsys.readouterr().out
    assert re.search(r"^epoch 0  batch 2 of 2  step 2  train/loss \d", shown, re.MULTILINE)
    assert "test  batch 1 of 1\n" in shown and "\r" not in shown
    cli.predict(["rain", "fog"], f"ckpt_path={best(run)}")
    assert "2 of 2 texts\n" in capsys.readouterr().err


@pytest.mark.slow
def test_a_terminal_gets_a_bar_with_the_loss(cli, capsys, monkeypatch):
    monkeypatch.setattr("seqlab.runs.trainer.can_redraw", lambda stream: True)
    cli.train_briefly("model=bow")
    assert re.search(r"\rEpoch 0.*train/loss=", capsys.readouterr().out)


def test_a_wait_for_a_lock_says_what_it_waits_for(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(files, "QUIET_SECONDS", 0.01)
    other = FileLock(tmp_path / "lock", thread_local=False)
    holder = threading.Thread(target=other.acquire)
    holder.start(), holder.join()
    threading.Timer(0.2, other.release).start()
    with files.locked(tmp_path / "lock", "the other job"):
        assert not other.is_locked
    assert "Waiting for the other job" in caplog.text


def test_two_writers_with_one_process_id_have_drafts_of_their_own(tmp_path):
    with replacing(tmp_path / "a") as one, replacing(tmp_path / "a") as other:
        one.write_text("one"), other.write_text("other")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["one"]


def test_an_epochs_line_has_the_means_of_the_loss_and_of_its_terms(cli):
    own = "model=bow", "task._target_=tests.compat.programs.Penalised", "data.batch_size=16"
    run = cli.train_briefly(*own, "trainer.max_epochs=2", "trainer.log_every_n_steps=1")
    line = re.search("epoch 1  step 8  (.*)", (run / "train.log").read_text())[1]
    shown = {name: float(value) for name, value in map(str.split, line.split("  "))}
    names = ["train/loss", "train/cross_entropy", "train/size"]
    means = {name: sum(logged(run, name)[4:]) / 4 for name in names}
    assert shown == pytest.approx(means | {"val/loss": logged(run, "val/loss")[1]}, abs=1e-4)

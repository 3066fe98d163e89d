"""A bad setting is refused, or warned of, before anything is lost."""

import shutil

import pytest
from filelock import FileLock

from seqlab.runs import folder as run_folder
from tests.conftest import SMALL
from tests.helpers import best, metrics, slow_but_the_first


def contents(folder):
    files = (x for x in folder.rglob("*") if x.is_file() and x.suffix != ".lock")
    return {path: path.read_bytes() for path in files}


@pytest.fixture
def earlier(cli, bow_run):
    return shutil.copytree(bow_run, cli.folder / "sweep" / "0")


@pytest.mark.parametrize(
    "setting",
    slow_but_the_first(
        [
            "trainer.val_check_interval=1000",
            "trainer.accumulate_grad_batches=0",
            "trainer.gradient_clip_val=-1",
            "data.num_workers=-1",
            "data.num_workers=100000",
            "callbacks.progress_bar.refresh_rate=-1",
            "loss_scale.unknown=1",
            "tokenizer.vocab_size=1000000000000",
            "task.label_smoothing=2",
            "schedule.warmup_steps=-5",
            "optimizer.lr=nan",
            "search.length_penalty=nan",
            "search.num_beams=100000",
            "search.max_length=1000000000",
        ]
    ),
)
def test_a_value_out_of_range_is_named_and_leaves_its_folder_free(cli, setting):
    recipe = *SMALL, "model=bow", "hydra.run.dir=run"
    message = cli.error("train", *recipe, f"++{setting}")
    assert setting.partition("=")[0].partition(".")[2] in message
    assert not [x for x in run_folder.RESULTS if (cli.folder / "run" / x).exists()]


@pytest.mark.slow
def test_a_sweeps_job_leaves_an_earlier_run_as_it_was_whether_it_fails_or_not(cli, earlier):
    before, sweep = contents(earlier), ("-m", *SMALL, "model=bow", "hydra.sweep.dir=sweep")
    assert "1 of 1 jobs failed" in cli.error("train", *sweep, "task.label_smoothing=2")
    cli("train", *sweep)
    assert contents(earlier) == before
    good = earlier.with_name("2")
    assert metrics(good) == metrics(cli.train_briefly("model=bow"))
    assert "train_size: 64" in (good / ".hydra" / "config.yaml").read_text()
    assert "seed=0" in (good / "train.log").read_text()


def test_a_refused_run_writes_nothing_into_a_live_runs_folder(cli, earlier, monkeypatch):
    monkeypatch.setattr(run_folder, "PATIENCE", 0.1)
    before = contents(earlier)
    with FileLock(earlier / ".run.lock"):
        message = cli.error("train", *SMALL, "model=bow", "+note=1", f"hydra.run.dir={earlier}")
    assert "Another job is running" in message and contents(earlier) == before


def test_a_setting_is_found_in_its_section(cli):
    assert "did you mean optimizer.lr?" in cli.error("train", "lr=3")
    assert "did you mean search.num_beams?" in cli.error("predict", "num_beams=3")


def test_an_added_key_that_nothing_reads_is_warned_of(cli, bow_run, capsys):
    cli.train_briefly("model=bow", "+lr=3", "+size=8", "model.embedding_size=${size}")
    told = [x for x in capsys.readouterr().out.splitlines() if "Nothing reads" in x]
    assert told == ["Nothing reads the setting lr, so it has no effect. Did you mean optimizer.lr?"]
    cli.predict(["rain"], f"ckpt_path={best(bow_run)}", "+num_beams=3", "+model.dropout=0.1")
    told = capsys.readouterr().err
    assert "Did you mean search.num_beams?" in told and "the setting model.dropout" in told
    assert "no _target_" in cli.error("train", *SMALL, "+callbacks.early_stopping.patience=1")


def test_bow_prints_no_escape_code(cli, capsys):
    code = "\x1b]0;title\x07\x9b2J"
    (cli.folder / "a.csv").write_text(f"text,label\n{code}rain,a{code}\ngoal,b\n")
    files = "data=files", "data.train=a.csv", "data.validation=a.csv", "data.test=a.csv"
    cli.train("model=bow", *files, "trainer.max_epochs=1", "trainer.enable_progress_bar=false")
    shown = capsys.readouterr().out
    assert r"\x1b]0;title" in shown and not set("\x1b\x07\x9b") & set(shown)

import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
import torch

from tests.helpers import best, stored, write_splits

ROWS = {"text": ["good", "bad"] * 5, "label": [1, 0] * 5}
no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


def in_a_process(folder, *arguments, **environment):
    command = [Path(sys.executable).with_name("seqlab-train"), *arguments]
    environment = os.environ | {"HYDRA_FULL_ERROR": "0"} | environment
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("optimizer.rl=1", "no setting optimizer.rl"),
        ("trainer.max_epoch=1", "did you mean trainer.max_epochs?"),
        ("experiment=imdb", "imdb_bow"),
        ("modle=bow", "modle"),
        ("seed", "key=value"),
        ("seed=1,2", "sweep"),
        ("-m experiment=imdb_bow,imdb_ngram data.path=x", "write ++data.path="),
        ("seed=-1", "seed=-1 is out of range"),
        ("data.batch_size=many", "data.batch_size='many'"),
        ("data.batch_size=0", "batch_size must be at least 1"),
        ("optimizer.lr=fast", "optimizer.lr='fast'"),
        ("optimizer.lr=-1", "optimizer.lr=-1 is out of range"),
        ("model.variant=luong", "'plain', 'attention' or 'fused'"),
        ("model=lstm model.dropout=2", "dropout"),
        ("+model.depth=3", "depth"),
        ("model._target_=nowhere.Model", "nowhere.Model"),
        ("task.metrics=[blue]", "bleu"),
        ("trainer.precision=8", "precision"),
        ("trainer.max_epochs=all", "max_epochs"),
        ("trainer.devices=0", "devices"),
        ("monitor=val/auc", "choose one of val/loss"),
        ("model=bow data=toy_stories", "data.label_column"),
        ("model=bow model.sparse=true", "optimizer=adagrad"),
        ("model=bow model.sparse=true optimizer=sgd trainer.gradient_clip_val=1", "clip"),
        ("ckpt_path=last", "no checkpoint file"),
        ("save_every_n_steps=0", "save_every_n_steps=0 is out of range"),
        pytest.param("trainer=gpu", "trainer=cpu", marks=no_gpu),
    ],
)
def test_a_bad_training_setting_is_refused_with_its_cause(cli, overrides, cause):
    assert cause in cli.error("train", *overrides.split(), "data.train_size=64")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("splits", "cause"),
    [
        (
            {"train": {"review": ["a", "b"], "label": [0, 1]}},
            "no column 'text', only review, label",
        ),
        (
            {"train": ROWS, "test": {"review": ["a"], "label": [0]}},
            "test split has no column 'text'",
        ),
        ({"train": ROWS, "test": pa.table(ROWS).slice(0, 0)}, "test split has no rows"),
        ({"train": pa.table(ROWS).slice(0, 0), "test": ROWS}, "train split has no rows"),
        ({"test": ROWS}, "no train split"),
        ({"train": ROWS | {"label": [0] * 9 + [-1]}}, "a label from 0 to 1"),
        ({}, "train.parquet"),
    ],
)
def test_a_bad_split_is_refused_with_its_cause(cli, splits, cause):
    folder = write_splits(cli.folder / "data", **splits)
    assert cause in cli.error("train", "experiment=imdb_bow", f"data.path={folder}")


def test_a_truncated_parquet_file_is_refused(cli):
    path = write_splits(cli.folder / "data", train=ROWS) / "train.parquet"
    path.write_bytes(path.read_bytes()[:-20])
    assert "Could not read" in cli.error("train", "experiment=imdb_bow", "data.path=data")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "eval", "predict"])
def test_a_missing_damaged_or_newer_checkpoint_is_refused(cli, bow_run, command):
    whole, path = best(bow_run).read_bytes(), cli.folder / "bad.ckpt"
    rest = ["input=in.txt", "output=out.jsonl"] if command == "predict" else []
    (cli.folder / "in.txt").write_text("a text\n")

    def error():
        return cli.error(command, f"ckpt_path={path}", *rest)

    assert "no checkpoint file" in error()
    for size in 0, 100, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:size])
        assert "incomplete" in error()
    torch.save({"state_dict": {}}, path)
    assert "does not say how to build" in error()
    torch.save({"seqlab": Path("an object")}, path)
    assert "unsafe" in error()
    newer = stored(bow_run)
    newer["seqlab"]["format_version"] += 1
    torch.save(newer, path)
    assert "upgrade" in error()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("output=out.jsonl", "input= is missing"),
        ("input=none.txt output=out.jsonl", "no file at none.txt"),
        ("input=in.txt output=in.txt", "overwrite"),
        ("input=in.txt output=.", "folder"),
        ("input=in.txt output=in.txt/out.jsonl", "in.txt"),
        ("input=in.txt output=out.jsonl device=cuda:99", "device=cpu"),
        ("input=in.txt output=out.jsonl batch_size=0", "batch_size"),
        ("input=in.txt output=out.jsonl search.min_length=99", "above max_length"),
    ],
)
def test_a_bad_setting_of_predict_is_refused_with_its_cause(cli, lstm_run, overrides, cause):
    (cli.folder / "in.txt").write_text("one\n")
    assert cause in cli.error("predict", f"ckpt_path={best(lstm_run)}", *overrides.split())
    assert (cli.folder / "in.txt").read_text() == "one\n"


@pytest.mark.slow
def test_a_hub_name_without_a_network_gives_one_line(tmp_path):
    result = in_a_process(tmp_path, "experiment=imdb_bow", HF_HUB_OFFLINE="1")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert "stanfordnlp/imdb" in line and "data.path=" in line


@pytest.mark.slow
def test_one_setting_brings_the_traceback_back(tmp_path):
    assert "Traceback" not in in_a_process(tmp_path, "sede=1").stderr
    assert "Traceback" in in_a_process(tmp_path, "sede=1", HYDRA_FULL_ERROR="1").stderr


def test_predictions_never_replace_a_file_that_is_read(cli, bow_run, tmp_path):
    shard, row = tmp_path / "shards" / "a.jsonl", '{"text": "good"}\n'
    shard.parent.mkdir()
    shard.write_text(row)
    flags = f"ckpt_path={best(bow_run)}", "input=shards", "output=shards/a.jsonl"
    assert "would overwrite input=" in cli.error("predict", *flags)
    assert shard.read_text() == row

    # Beside text files it is not read, so it is taken for an earlier output.
    (shard.parent / "b.txt").write_text("bad")
    cli("predict", *flags)
    assert "prediction" in shard.read_text()

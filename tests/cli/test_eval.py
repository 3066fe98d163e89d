import shutil

import pytest

from tests.helpers import best, metrics, records, write_splits


@pytest.mark.parametrize("name", ["bow_run", "lstm_run"])
def test_a_checkpoint_alone_repeats_the_runs_test(cli, request, name):
    trained = request.getfixturevalue(name)
    before = {path: path.stat().st_mtime_ns for path in trained.rglob("*")}
    run = cli.evaluate(f"ckpt_path={shutil.copy(best(trained), cli.folder)}")

    assert metrics(run) == {k: x for k, x in metrics(trained).items() if k.startswith("test/")}
    assert records(run / "predictions.jsonl") == records(trained / "predictions.jsonl")
    assert before == {path: path.stat().st_mtime_ns for path in trained.rglob("*")}


@pytest.mark.slow
def test_another_split_batch_size_and_metric(cli, lstm_run):
    settings = "split=validation", "data.batch_size=7", "task.metrics=[bleu]", "search.num_beams=1"
    scores = metrics(cli.evaluate(f"ckpt_path={best(lstm_run)}", *settings))
    assert scores["val/loss"] == pytest.approx(metrics(lstm_run)["val/loss"], rel=1e-3)
    assert scores["val/bleu"] > 95


def test_other_data_keeps_the_checkpoints_tokens_and_labels(cli, bow_run):
    rows = {"body": ["rain fog frost", "goal coach medal"], "topic": ["weather", "sport"]}
    folder = write_splits(cli.folder / "own", test=rows)
    data = "data=hub", f"data.path={folder}", "data.text_column=body", "data.label_column=topic"
    run = cli.evaluate(f"ckpt_path={best(bow_run)}", *data)

    assert metrics(run)["test/acc"] == 1
    found = [
        (r["text"], r["reference"], r["prediction"]) for r in records(run / "predictions.jsonl")
    ]
    assert found == list(zip(rows["body"], rows["topic"], rows["topic"], strict=True))

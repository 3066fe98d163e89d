import json
import os
import shutil
import subprocess
import sys

import pytest

import seqlab
from seqlab.predictors import pipeline
from seqlab.predictors.classifier import Classifier
from tests.helpers import best, records


def predict(cli, run, texts, *arguments, name="in.txt"):
    (cli.folder / name).write_text("".join(text + "\n" for text in texts), encoding="utf-8")
    cli("predict", f"ckpt_path={best(run)}", f"input={name}", "output=out.jsonl", *arguments)
    return records(cli.folder / "out.jsonl")


def test_a_classifier_names_labels_and_answers_an_empty_text_in_place(cli, bow_run):
    answers = predict(cli, bow_run, ["rain and fog\u2028then frost", "", "goal coach"])
    assert len(answers) == 3
    assert [answers[0]["prediction"], answers[2]["prediction"]] == ["weather", "sport"]
    for answer in answers:
        assert list(answer["probabilities"]) == ["cooking", "sport", "weather"]
        assert sum(answer["probabilities"].values()) == pytest.approx(1)
    assert sorted(path.name for path in cli.folder.iterdir()) == ["in.txt", "out.jsonl"]


def test_predict_repeats_the_runs_test_in_order(cli, lstm_run, monkeypatch):
    monkeypatch.setattr(pipeline, "WINDOW", 16)
    tested = records(lstm_run / "predictions.jsonl")[:50]
    lines = [json.dumps({"text": record["text"]}) for record in tested] + ['{"text": ""}']
    *answers, empty = predict(cli, lstm_run, lines, "batch_size=5", name="Größe [1].jsonl")
    assert [a["prediction"] for a in answers] == [record["prediction"] for record in tested]
    assert isinstance(empty["prediction"], str)


def test_settings_override_the_checkpoints(cli, lstm_run, capsys):
    settings = "prefix=nine ", "max_source_length=6", "search.num_return_sequences=3"
    (answer,) = predict(cli, lstm_run, ["one two three four five"], *settings)
    assert answer["prediction"] == "4 3 2 1 9"
    assert len(answer["alternatives"]) == 2
    assert "1 of 1 texts were cut" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["007", "a, b: [c] ", "${oc.env:HOME}", "it's", "a\\"])
def test_a_prefix_stays_text(cli, bow_run, monkeypatch, prefix):
    seen = []
    monkeypatch.setattr(pipeline.Pipeline, "stream", lambda self, *_: seen.append(self) or [{}])
    predict(cli, bow_run, ["a"], f"prefix={prefix}")
    assert seen[0].preprocessor.prefix == prefix


def test_answers_come_before_the_input_ends(bow_run):
    texts = iter(["rain and fog", "goal"] * 5 * pipeline.WINDOW)
    assert next(seqlab.load(bow_run).stream(texts))["prediction"] == "weather"
    assert len(list(texts)) == 9 * pipeline.WINDOW


def test_a_pipe_gives_the_predictions_of_a_file(cli, bow_run):
    texts = ["rain and fog", "goal coach"] * 20
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe:
        pipe.write("\n".join(texts))
    source = f"/dev/fd/{reading}"
    os.mkfifo(cli.folder / "pipe.csv")
    assert "is a pipe" in cli.error("train", "model=bow", "data=files", "data.train=pipe.csv")
    flags = f"ckpt_path={best(bow_run)}", "format=txt", "output=piped.jsonl"
    cli("predict", *flags, f"input={source}")
    os.close(reading)
    assert records(cli.folder / "piped.jsonl") == predict(cli, bow_run, texts)


def test_a_failure_leaves_the_earlier_output(cli, bow_run, monkeypatch):
    earlier = predict(cli, bow_run, ["rain"])
    with pytest.raises(SystemExit, match="line 2"):
        predict(cli, bow_run, ['{"text": "a"}', "{"], name="in.jsonl")

    batches = iter([[{"prediction": "a"}]])
    monkeypatch.setattr(pipeline, "WINDOW", 1)
    monkeypatch.setattr(Classifier, "answers", lambda *_: next(batches, None) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        predict(cli, bow_run, ["a", "b"], "batch_size=1")

    assert records(cli.folder / "out.jsonl") == earlier
    assert not list(cli.folder.glob("*.partial"))


@pytest.mark.slow
def test_predict_starts_without_the_slow_imports_that_it_does_not_need():
    program = "import sys, seqlab.task_runs.predict; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"datasets", "wandb"} & set(loaded)


@pytest.mark.parametrize("name", ["checkpoints/last.ckpt", "predictions.jsonl", "metrics.json"])
def test_the_output_never_replaces_a_file_of_a_run(cli, bow_run, name):
    run = shutil.copytree(bow_run, cli.folder / "run")
    (cli.folder / "in.txt").write_text("rain\n")
    (cli.folder / "link").symlink_to(run)
    flags = f"ckpt_path={best(bow_run)}", "input=in.txt"
    for folder in "run", "link":
        assert "a run's own file" in cli.error("predict", *flags, f"output={folder}/{name}")
    assert (run / name).read_bytes() == (bow_run / name).read_bytes()
    cli("predict", *flags, "output=run/answers.jsonl")
    assert len(records(run / "answers.jsonl")) == 1

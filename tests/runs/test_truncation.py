"""Whatever a length limit cuts is counted, in the log and in truncation.json."""

import json

import pytest

import seqlab
from tests.helpers import best, metrics

pytestmark = pytest.mark.slow


def files(cli, rows):
    (cli.folder / "a.json").write_text(json.dumps(rows))
    return "data=files", *(f"data.{x}=a.json" for x in ("train", "validation", "test")), "seed=0"


def cuts(run, split):
    found = json.loads((run / "truncation.json").read_text())[split]
    return {what: (x["cut"], x["rows"]) for what, x in found.items()}


def test_the_texts_that_bow_loses_are_counted_in_training_and_in_scoring(cli, capsys):
    rows = [{"text": "word " * size, "label": str(size > 5)} for size in (1, 2, 9)]
    run = cli.train("model=bow", *files(cli, rows), "max_source_length=5", "trainer.max_epochs=1")
    assert cuts(run, "train") == cuts(run, "validation") == cuts(run, "test") == {"source": (1, 3)}
    assert "1 of the 3 sources in train were cut to max_source_length" in capsys.readouterr().out
    scored = cli.evaluate(f"ckpt_path={best(run)}", "max_source_length=2")
    assert cuts(scored, "test") == {"source": (2, 3)}


def test_the_targets_and_predictions_that_an_lstm_loses_are_counted(cli):
    rows = [{"text": "a b", "target": "c " * size} for size in (1, 9)]
    limits = "max_target_length=5", "search.min_length=4", "search.max_length=4"
    run = cli.train("model=lstm", *files(cli, rows), *limits, "trainer.max_epochs=1")
    assert cuts(run, "test") == {"source": (0, 2), "target": (1, 2), "prediction": (2, 2)}


def test_a_gpt_keeps_the_instruction_of_a_long_prompt_and_counts_the_cut(cli, capsys):
    filler = "filler words here . " * 40
    rows = [{"text": f"say {x} . {filler}", "target": x} for x in ("yes", "no")] * 4
    flags = "data.target_column=target", "max_source_length=16", "model.max_positions=32"
    flags += "task.metrics=[exact_match]", "search.max_new_tokens=16", "trainer.max_epochs=80"
    run = cli.train("model=gpt", *files(cli, rows), *flags, "trainer.check_val_every_n_epoch=80")
    assert metrics(run)["test/loss"] < 0.1  # which is log(2) / 2 without the instruction
    assert cuts(run, "train")["prompt"] == cuts(run, "test")["generation prompt"] == (8, 8)
    assert "8 of the 8 prompts in train were cut" in capsys.readouterr().out
    answers = seqlab.load(run).predict([x["text"] for x in rows[:2]])
    assert [x["prediction"] for x in answers] == ["yes", "no"]

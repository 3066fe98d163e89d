"""Labels that are written as a 0 or 1 for each."""

import json
import random

import pytest

from tests.helpers import best, metrics, records, slow_but_the_first, write_splits

TASK = "model=bow", "task=multilabel", "trainer.max_epochs=1", "seed=0"
NAMES = "data.label_names=[toxic,threat,insult]"
COLUMNS = "data.label_column=[toxic,threat,insult]"
EXPECTED = [["toxic", "insult"], [], ["threat"]]
FLAGS = [[1, 0, 1], [0, 0, 0], [0, 1, 0]]


def files(cli, name, content):
    (cli.folder / name).write_text(content)
    return "data=files", *(f"data.{x}={name}" for x in ("train", "validation", "test"))


def as_json(labels):
    return json.dumps([{"text": f"row {i}", "label": x} for i, x in enumerate(labels)])


def references(run):
    return [x["reference"] for x in records(run / "predictions.jsonl")]


WAYS = {
    "a column for each": ("a.csv", "text,toxic,threat,insult\na,1,0,1\nb,0,0,0\nc,0,1,0", COLUMNS),
    "words": ("a.csv", "text,Toxic,Threat,Insult\na,TRUE,no,1.0\nb,0,0,0\nc,0,Yes,0", COLUMNS),
    "lists": ("a.json", as_json(FLAGS), NAMES),
    "booleans": ("a.json", as_json([[*map(bool, x)] for x in FLAGS]), NAMES),
    "from numpy": ("a.csv", "text,label\na,[1. 0. 1.]\nb,[0. 0. 0.]\nc,[0. 1. 0.]", NAMES),
    "joined": ("a.tsv", "text\tlabel\na\t1,0,1\nb\t0,0,0\nc\t0,1,0", NAMES),
}


@pytest.mark.parametrize("way", slow_but_the_first(WAYS))
def test_bow_reads_flags_however_they_are_written(cli, way):
    name, content, setting = WAYS[way]
    run = cli.train(*TASK, *files(cli, name, content), setting)
    assert references(run) == EXPECTED
    again = cli.evaluate(f"ckpt_path={best(run)}", "data=files", f"data.test={name}")
    assert references(again) == EXPECTED


@pytest.mark.slow
def test_bow_cannot_score_flags_from_texts_that_say_nothing(cli):
    rng = random.Random(0)
    for name in "train", "test":
        labels = [rng.sample([1, 1, 0, 0], 4) for _ in range(60)]
        (cli.folder / f"{name}.json").write_text(as_json(labels))
    run = cli.train(*TASK, "data=files", "data.train=train.json", "data.test=test.json")
    assert references(run) == [[str(i) for i in range(4) if x[i]] for x in labels]
    assert metrics(run)["test/micro_f1"] < 0.7


@pytest.mark.slow
def test_bow_reads_the_flags_of_a_hub_data_set(cli):
    columns = dict(zip(["toxic", "threat", "insult"], zip(*FLAGS, strict=True), strict=True))
    rows = {"text": ["a", "b", "c"], "label": FLAGS} | columns
    write_splits(cli.folder / "copy", train=rows, validation=rows, test=rows)
    for labels in [NAMES, "data.label_column=label"], [COLUMNS]:
        assert references(cli.train(*TASK, "data=hub", "data.path=copy", *labels)) == EXPECTED


@pytest.mark.slow
def test_bow_stops_where_both_readings_fit(cli):
    flags = *TASK, *files(cli, "a.json", as_json([[0, 1], [1, 0]]))
    assert "data.label_flags=true for flags, or false" in cli.error("train", *flags)
    assert references(cli.train(*flags, "data.label_flags=true")) == [["1"], ["0"]]
    assert references(cli.train(*flags, "data.label_flags=false")) == [["0", "1"]] * 2


@pytest.mark.slow
def test_bow_refuses_a_bad_flag_with_its_line(cli):
    flags = files(cli, "a.csv", "text,toxic,threat,insult\na,1,0,1\nb,0,0.5,0")
    assert "a.csv, line 3" in cli.error("train", *TASK, *flags, COLUMNS)
    assert "from one column" in cli.error("train", "model=bow", *flags, COLUMNS)
    short = files(cli, "a.json", as_json([[1, 0, 1], [0, 0]]))
    assert "3 flags are needed" in cli.error("train", *TASK, *short)

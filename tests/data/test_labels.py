import random

import pytest

from seqlab.data.labels import check_classes, distinct_names
from seqlab.errors import InputError
from tests.helpers import best, metrics, records, stored, write_splits

SCORES = [f"{x / 25:.3f}" for x in range(126)]


@pytest.mark.parametrize(
    ("names", "rows", "kind"),
    [
        (SCORES, 5000, "scores.*126 classes of 5,000 rows.*the remedy"),
        ([x.replace(".", ",") for x in SCORES] + list("012345"), 5000, "scores"),
        (["0", "1", "0,1", "1,0"], 4, "lists"),
        (["joy", "fear", "anger", "joy|fear", "anger; joy"], 900, "lists"),
        (["['a', 'b']", "['a', 'c']", "['a']"], 900, "lists"),
        ([f"id{x}" for x in range(50_000)], 50_000, "ids"),
        ([str(x) for x in range(200)], 200, "ids.*the remedy"),
    ],
)
def test_what_cannot_be_classes_is_refused(names, rows, kind):
    with pytest.raises(InputError, match=f"'y' looks like {kind}.*check_labels=false"):
        check_classes(names, rows, "y", "the remedy")


@pytest.mark.parametrize(
    ("names", "rows", "warns"),
    [
        (["0.5", "1.0", "1.5"], 900, True),
        ([str(x) for x in range(120)], 200, True),
        (["0.0", "1.0"], 900, False),
        (["Health, fitness", "Food, drink", "Health"], 900, False),
        (["v1.2", "1.1", "other"], 900, False),
        ([str(x) for x in range(3000)], 100_000, False),
        (["a", "b", "c"], 3, False),
    ],
)
def test_what_may_be_classes_is_accepted(caplog, names, rows, warns):
    check_classes(names, rows, "y", "the remedy")
    assert ("looks like" in caplog.text) == warns


def test_only_whole_numbers_have_several_spellings():
    names = [
        "1.0",
        "1",
        "1.000e+00",
        "\N{FULLWIDTH DIGIT ONE}",
        "2.00",
        "-3",
        "-3.0",
        "1.1",
        "1.10",
        "01",
    ]
    assert distinct_names(names) == ["-3", "01", "1", "1.1", "1.10", "2.00"]


@pytest.mark.parametrize(
    ("named", "labels"), [((), ["0", "1"]), (("data.label_names=[neg,pos]",), ["neg", "pos"])]
)
def test_bow_takes_1_and_1_point_0_for_one_class(cli, named, labels):
    (cli.folder / "a.csv").write_text("text,label\ndull slow,0.0\na joy,1.0\nawful,0\nlovely,1\n")
    files = "data=files", "data.train=a.csv", "data.validation=a.csv", "data.test=a.csv"
    run = cli.train("model=bow", *files, *named, "trainer.max_epochs=1")
    assert stored(run)["seqlab"]["labels"] == labels
    assert [x["reference"] for x in records(run / "predictions.jsonl")] == labels * 2
    assert metrics(run)[f"test/support/{labels[1]}"] == 2


def test_bow_names_the_task_for_scores_and_takes_them_if_told(cli):
    scores = [random.Random(x).random() for x in range(30)]
    write_splits(cli.folder / "d", train={"text": list(map(str, range(30))), "y": scores})
    flags = "model=bow", "data=hub", "data.path=d", "data.label_column=y", "trainer.max_epochs=1"
    assert "task=regression" in cli.error("train", *flags)
    assert best(cli.train(*flags, "data.check_labels=false")).exists()
    twice = cli.error("train", *flags, "data.label_names=[neg,pos,pos]")
    assert "'pos' twice" in twice


def test_bow_on_real_scores_and_lists(cli, real_data):
    files = real_data("files")
    stsb = f"data.train={files}/stsb/train.tsv", "data.text_column=sentence1"
    message = cli.error("train", "model=bow", "data=files", *stsb, "data.label_column=score")
    assert "looks like scores" in message and "task=regression" in message
    emotions = f"data.train={files}/goemotions/train.tsv", "data.header=[text,label,id]"
    message = cli.error("train", "model=bow", "data=files", *emotions)
    assert "lists of labels" in message and "711 classes" in message

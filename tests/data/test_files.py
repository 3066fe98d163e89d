import csv
import json
import os

import pytest
import torch

from seqlab.data.files import FileData
from tests.helpers import best, metrics, records, stored, write_splits

STORY = "The cat purrs.\nIt eats fish.\n\n\nThe dog barks.\n"


def texts(path, tmp_path, **options):
    data = FileData(str(path), cache_dir=str(tmp_path / "cache"), **options)
    return list(data.load()["train"]["text"])


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        (None, ["007", STORY.strip()]),
        ("paragraph", ["007", "The cat purrs.\nIt eats fish.", "The dog barks."]),
        ("line", ["007", *STORY.splitlines()]),
    ],
)
def test_a_folder_as_people_keep_it(tmp_path, unit, expected):
    (folder := tmp_path / "texts [1]").joinpath("b").mkdir(parents=True)
    (folder / "a.txt").write_text("007")
    (folder / "b" / "Story.TXT").write_text(STORY, encoding="utf-8-sig", newline="\r\n")
    for name in "._a.txt", ".DS_Store", "cover.jpg":
        (folder / name).write_bytes(b"\0\xff")
    assert texts(folder, tmp_path, unit=unit) == expected


def test_an_edit_of_equal_size_and_time_is_seen(tmp_path):
    path = tmp_path / "a.jsonl"
    for text in "one", "two":
        path.write_text(f'{{"text": "{text}"}}\n')
        os.utime(path, (0, 0))
        assert texts(path, tmp_path) == [text]


@pytest.mark.slow
def test_pretraining_on_a_folder_and_scoring_it_from_elsewhere(cli):
    (folder := cli.folder / "Bücher, alt").mkdir()
    for i in range(5):
        (folder / f"{i}.txt").write_text(f"{STORY}It is day {i}.")
    run = cli.train(
        "experiment=bert_pretrain", "data=files", f"data.train={folder.name}", "trainer.max_steps=2"
    )
    cli.folder = run
    again = metrics(cli.evaluate(f"ckpt_path={best(run)}", "split=validation"))
    assert again["val/loss"] == pytest.approx(metrics(run)["val/loss"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("", "data.train="),
        ("data.train=none.txt", "no file at"),
        ("data.train=bare", "no .txt file in"),
        ("data.train=empty.txt", "train split has no rows"),
        ("data.train=latin.txt", "data.encoding=cp1252"),
        ("data.train=a.jsonl", "data.text_column="),
        ("data.train=a.jsonl data.pair_column=x", "Only a classifier"),
        ("data.train=a.jsonl data.unit=page", "paragraph"),
    ],
)
def test_a_bad_file_or_file_setting_is_refused_with_its_cause(cli, overrides, cause):
    (cli.folder / "bare").mkdir()
    for name, content in ("empty.txt", b""), ("latin.txt", b"caf\xe9"), ("a.jsonl", b'{"x": ""}'):
        (cli.folder / name).write_bytes(content)
    assert cause in cli.error("train", "model=bert", "data=files", *overrides.split())


TEXTS = ["NA", "007", 'so "good", really', "None; bad", "café", "null", "1.50", "bad"] * 3
ANSWERS = ["NA", "007", "None"] * 8
FILES = "data=files", "seed=0", "trainer.max_epochs=1"


def in_every_format(folder, column):
    """The overrides that name the same records in each."""
    rows = list(zip(TEXTS, ANSWERS, strict=True))
    for name, delimiter in ("a.CSV", ";"), ("a.tsv", "\t"):
        with (folder / name).open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([["Export"], ["Text ", column], *rows])
    (folder / "a.jsonl").write_text("\n".join(json.dumps({"text": x, column: y}) for x, y in rows))
    write_splits(folder, a={"text": TEXTS, column: ANSWERS})
    for name, lines in ("a.de", TEXTS), ("a.en", ANSWERS):
        (folder / name).write_text("\n".join(lines), encoding="utf-8")
    single = [[f"data.train=a.{x}"] for x in ("CSV", "tsv", "jsonl", "parquet")]
    return [*single, ["data.train=a.de", "data.train_target=a.en"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "column"),
    [
        ("model=bow", "label"),
        ("model=bert_classifier", "label"),
        ("model=lstm search.max_length=3", "target"),
        ("model=t5 search.max_length=3", "target"),
    ],
)
def test_the_same_records_give_the_same_run_in_any_format(cli, capsys, model, column):
    first, *others = (
        cli.train(*model.split(), *FILES, *x) for x in in_every_format(cli.folder, column)
    )
    assert "no test split" in capsys.readouterr().out and metrics(first)["val/loss"] > 0
    assert stored(first)["seqlab"]["labels"] == (["007", "NA", "None"] if column == "label" else [])
    for run in others:
        assert metrics(run) == metrics(first)
        torch.testing.assert_close(*(stored(x)["state_dict"] for x in (run, first)), rtol=0, atol=0)


def test_an_unseen_label_names_its_file_and_line(cli):
    (cli.folder / "train.csv").write_text("text,label\n" + "good,pos\nbad,neg\n" * 5)
    (cli.folder / "test.csv").write_text('text,label\n"two\nlines",pos\n\nmeh,neutral\n')
    message = cli.error("train", "model=bow", *FILES, "data.train=train.csv", "data.test=test.csv")
    assert "test.csv, line 5 has the label 'neutral'" in message


def test_a_label_that_falls_to_validation_alone_is_known(cli):
    (cli.folder / "a.csv").write_text("text,label\n" + "".join(f"t{i},l{i}\n" for i in range(5)))
    assert len(stored(cli.train("model=bow", *FILES, "data.train=a.csv"))["seqlab"]["labels"]) == 5


@pytest.mark.slow
def test_predict_and_eval_read_the_columns_that_were_trained_on(cli):
    (cli.folder / "a.csv").write_text("Review,Stars\n" + "good,1\nbad,0\n" * 50)
    columns = "data.text_column=review", "data.label_column=stars", "data.label_names=[neg,pos]"
    run = cli.train("model=bow", *FILES, "data.train=a.csv", *columns, "trainer.max_epochs=9")
    (cli.folder / "a.csv").rename(cli.folder / "b.csv")
    assert metrics(cli.evaluate(f"ckpt_path={best(run)}", "data.test=b.csv"))["test/acc"] == 1
    cli("predict", f"ckpt_path={best(run)}", "input=b.csv", "output=out.jsonl")
    assert [x["prediction"] for x in records(cli.folder / "out.jsonl")] == ["pos", "neg"] * 50

    (cli.folder / "texts").mkdir()
    (cli.folder / "texts" / "one.txt").write_text("bad\nbad")
    cli("predict", f"ckpt_path={best(run)}", "input=texts", "output=out.jsonl")
    (answer,) = records(cli.folder / "out.jsonl")
    assert (answer["source"], answer["prediction"]) == ("texts/one.txt", "neg")


@pytest.mark.slow
def test_bert_learns_from_pairs(cli):
    """The words of both classes are the same: only the side that they are on tells them apart."""
    (cli.folder / "a.csv").write_text("a,b,label\n" + "x x,x,left\nx,x x,right\n" * 60)
    columns = "data.text_column=a", "data.pair_column=b", "optimizer.lr=0.001"
    run = cli.train(
        "model=bert_classifier", *FILES, "data.train=a.csv", *columns, "trainer.max_epochs=9"
    )
    cli("predict", f"ckpt_path={best(run)}", "input=a.csv", "output=out.jsonl")
    assert [x["prediction"] for x in records(cli.folder / "out.jsonl")] == ["left", "right"] * 60
    assert records(run / "val_predictions.jsonl")[0]["text"] in ("x x\tx", "x\tx x")
    (cli.folder / "in.txt").write_text("x\n")
    assert "no pair column" in cli.error(
        "predict", f"ckpt_path={best(run)}", "input=in.txt", "output=o"
    )

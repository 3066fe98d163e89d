"""No row is lost, shifted or skipped without a word."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlab.readers.base import Column, Settings
from seqlab.readers.records import read_columns
from tests.helpers import best, records

word = st.text("abc", min_size=1, max_size=3)
broken = st.lists(word, min_size=1, max_size=3).map("\r".join)
ending = st.sampled_from(["\n", "\r\n", "\r\r\n"])
TEXT, TWO = {"text": Column(["text"], "")}, {x: Column([x], "") for x in ("text", "target")}


def saved(path, lines, end="\n"):
    path.write_bytes("".join(line + end for line in lines).encode())
    return path


@given(st.lists(st.tuples(broken, broken), min_size=1, max_size=5), ending)
def test_a_stray_carriage_return_ends_no_line(tmp_path, pairs, end):
    expected = [tuple(x.replace("\r", "\n") for x in pair) for pair in pairs]
    sides = [saved(tmp_path / f"{i}.txt", [pair[i] for pair in pairs], end) for i in (0, 1)]
    table = saved(tmp_path / "a.tsv", ["text\ttarget", *map("\t".join, pairs)], end)
    for path, answers in sides, (table, None):
        found = read_columns(path, TWO, Settings(), answers)
        assert [tuple(record.fields.values()) for record in found] == expected


@given(st.lists(st.none() | word, max_size=6), st.sampled_from(["csv", "jsonl", "txt"]))
def test_a_record_knows_its_row_and_each_skipped_one_is_counted(tmp_path, caplog, cells, kind):
    caplog.clear()
    as_line = {"jsonl": lambda x: json.dumps({"text": x})}.get(kind, str)
    lines = ["text"] * (kind == "csv") + [as_line(x) if x else "" for x in cells]
    path = saved(tmp_path / f"a.{kind}", lines)
    columns, answers = (TWO, path) if kind == "txt" else (TEXT, None)
    found = [
        (x.where.row, x.fields["text"]) for x in read_columns(path, columns, Settings(), answers)
    ]
    assert found == [(row, x) for row, x in enumerate(cells) if x]
    blank = cells.count(None)
    assert ("skipped" in caplog.text) == (blank > 0)
    assert (f"{blank - 1} more" in caplog.text) == (blank > 1)


def test_each_scored_bow_prediction_names_its_row(cli, bow_run):
    (cli.folder / "a.csv").write_text("text,label\nrain,weather\n,\ngoal,sport\n")
    run = cli.evaluate(f"ckpt_path={best(bow_run)}", "data=files", "data.test=a.csv")
    assert [x["row"] for x in records(run / "predictions.jsonl")] == [0, 2]


def test_bow_does_not_read_the_output_that_it_is_writing(cli, bow_run):
    (cli.folder / "in").mkdir()
    saved(cli.folder / "in" / "a", ['{"text": "rain"}'] * 1100)
    cli("predict", f"ckpt_path={best(bow_run)}", "input=in", "format=jsonl", "output=in/z.jsonl")
    assert [x["row"] for x in records(cli.folder / "in" / "z.jsonl")] == list(range(1100))


@pytest.mark.parametrize(
    ("name", "content", "rows"),
    [("a.csv", "text,n\nrain,1\n,\n\ngoal,2\n", [0, 3]), ("a.txt", "rain\rfog\ngoal\n", [0, 1])],
)
def test_each_bow_prediction_names_its_row(cli, bow_run, name, content, rows):
    (cli.folder / name).write_bytes(content.encode())
    cli("predict", f"ckpt_path={best(bow_run)}", f"input={name}", "output=out.jsonl")
    found = records(cli.folder / "out.jsonl")
    assert [(x["row"], x["prediction"]) for x in found] == [
        *zip(rows, ["weather", "sport"], strict=True)
    ]

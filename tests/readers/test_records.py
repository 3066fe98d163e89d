import csv
import io
import json

import pytest
from datasets import ClassLabel, Dataset
from hypothesis import given
from hypothesis import strategies as st

from seqlab.errors import InputError
from seqlab.readers import base
from seqlab.readers.base import Column, Settings
from seqlab.readers.records import read_columns
from tests.helpers import write_splits

TRICKY = st.sampled_from(["", "NA", "007", "a\u2028b", "\x0c\x85", '"', 'a "b", c;', " a\tb "])
line = st.text(st.characters(codec="utf-8", exclude_characters="\r\n\0\ufeff")) | TRICKY
cell = st.lists(line, min_size=1, max_size=3).map("\n".join)
saving = st.tuples(st.sampled_from(["", "\ufeff"]), st.sampled_from(["\n", "\r\n", "\r"]))
BOTH = "text", "label"


def read(folder, name, content=None, fields=("text",), answers=None, **settings):
    if content is not None:
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    columns = {
        field: Column([field], f"{field}_column", categorical=field == "label") for field in fields
    }
    found = read_columns(folder / name, columns, Settings(**settings), answers)
    rows = [tuple(record.fields.values()) for record in found]
    return [row[0] for row in rows] if len(fields) == 1 else rows


@given(st.lists(line), saving)
def test_each_line_is_one_text_however_it_was_saved(tmp_path, texts, saving):
    mark, ending = saving
    content = mark + "".join(text + ending for text in texts)
    assert read(tmp_path, "in.TXT", content) == texts


@given(st.lists(st.text(st.characters(codec="utf-8"))), saving, st.booleans(), st.integers(1, 2))
def test_each_record_is_one_text_however_it_was_saved(tmp_path, texts, saving, escaped, spacing):
    mark, ending = saving
    lines = [json.dumps({"id": 1, "Text": text}, ensure_ascii=escaped) for text in texts]
    assert read(tmp_path, "in.jsonl", mark + (ending * spacing).join(lines)) == texts


@given(
    st.lists(st.tuples(cell, st.sampled_from(["NA", "007", "a, b"])), max_size=5),
    saving,
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([[], [["Reviews, 2024"], []], [["Text"], ["", ""]], [["sep=;"]]]),
    st.sampled_from([BOTH, ("TEXT ", "Label")]),
    st.sampled_from([[], [[]], [["", ""]]]),
)
def test_a_table_reads_the_same_however_it_was_saved(
    tmp_path, rows, saving, delimiter, quoting, title, header, gap
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writerows([*title, header, *(x for row in rows for x in [*gap, row]), *gap])
    content = saving[0] + text.getvalue().replace("\n", saving[1])
    assert read(tmp_path, "in.csv", content, BOTH) == rows


@pytest.mark.parametrize(
    ("name", "content", "settings", "texts"),
    [
        ("a.csv", 'text, label\n"a, b", x\n', {}, ["a, b"]),
        ("a.csv", ",text,label,,\n0,a,x,,\n1,b,y\n", {}, ["a", "b"]),
        ("a.csv", "text,label\na,x\n\ufefftext,label\nb,y\n", {}, ["a", "b"]),
        ("a.csv", '"an\nid",text,label\n1,a,x\n', {}, ["a"]),
        ("a.csv", "x;a\ny;b\n", {"header": ["label", "text"]}, ["a", "b"]),
        ("a.csv", "text:label\na,b:x\n", {"delimiter": ":"}, ["a,b"]),
        ("a.csv", 'text,label\n"a" b,x\n', {"quoting": False}, ['"a" b']),
        ("a.tsv", 'text\tlabel\n"a\tx\nb\ty\n"c" d\tx\n', {}, ['"a', "b", '"c" d']),
        ("a.tsv", 'text\tlabel\n"a ""b""\nc"\tx\n', {}, ['a "b"\nc']),
        (
            "a.txt",
            "text\tlabel\na\tx\n".encode("utf-16"),
            {"encoding": "utf-16", "format": "tsv"},
            ["a"],
        ),
        ("a.jsonl", '{"text": 1.50, "label": true}\n{"text": 7, "label": 0}', {}, ["1.50", "7"]),
    ],
)
def test_tables_with_other_delimiters_and_layouts_are_read(
    tmp_path, name, content, settings, texts
):
    assert [row[0] for row in read(tmp_path, name, content, BOTH, **settings)] == texts


def test_a_table_of_one_column_and_what_is_told_of_it(tmp_path, caplog):
    assert read(tmp_path, "a.csv", 'My list\ntext\na, b\n\n""\n"c; d"\n') == ["a, b", "", "c; d"]
    assert "header is in line 2" in caplog.text
    assert read(tmp_path, "a.csv", "text\ncall, text, or write\nb\n") == [
        "call, text, or write",
        "b",
    ]
    assert read(tmp_path, "a.csv", "Text\nid,text\n1,a\n") == ["a"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", 'text,label\n"a\nb",x\nc,d,x\n', "line 4 has 3 cells"),
        ("a.csv", "text,label,\na,b,x\n", "line 2 has 3 cells"),
        ("a.csv", "text,label\na,x\nb\n", "line 3 has 1 cells"),
        ("a.csv", "text,label\na,x\nb, \n", "line 3 has no label"),
        ("a.csv", 'text,label\n"a,x\nb,y\n', "line 2 has a quote.*quoting=false"),
        ("a.csv", "text,stars\na,1\n", "no 'label' column.*label_column="),
        ("a.csv", "Text,TEXT,label\na,b,x\n", "2 columns called 'text'"),
        ("a.csv", "a,x\nb,y\n", r"header=\[text,label\]"),
        ("a.csv", b"text,label\n" + b"a,x\n" * 9000 + b"\xe9,x\n", "line 9002 .*encoding="),
        ("a.tsv", 'text\tlabel\n"a\tx\nb"\ty\n', "1 rows if.*quoting=true or false"),
        ("a.txt", "a\n", "format=tsv.*train_target="),
        ("a.xlsx", b"PK", "format="),
        ("a.parquet", b"PAR1", "not a whole Parquet file"),
        ("a.jsonl", '\n{"text": "cut', "line 2 is not JSON"),
        ("a.jsonl", '\n["a"]', "line 2 is not an object"),
        ("a.jsonl", '\n{"text": "a"}', "line 2 has no 'label'.*label_column="),
        ("a.jsonl", '\n{"text": "a", "label": null}', "line 2 has no value for 'label'"),
        ("a.jsonl", '\n{"text": ["a"], "label": 1}', "line 2.*must be a string"),
        ("a.jsonl", '\n{"text": "\\ud83d", "label": 1}', "line 2.*half of an escaped character"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_the_file_and_the_line(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(tmp_path, name, content, BOTH)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding):
    content = "Grüße\nzwei\n".encode(encoding)
    with pytest.raises(InputError, match=r"line 1 .*encoding="):
        read(tmp_path, "in.txt", content)
    assert read(tmp_path, "in.txt", content, encoding=encoding) == ["Grüße", "zwei"]


@pytest.mark.parametrize(
    ("name", "content", "unit"),
    [
        ("a.txt", "{}", None),
        ("a.txt", "a\n{}", "paragraph"),
        ("a.txt", "\n{}", "file"),
        ("a.csv", 'text\n"\n{}"', None),
        ("a.jsonl", '{{"text": "{}"}}', None),
    ],
)
def test_the_cap_on_a_record(tmp_path, monkeypatch, name, content, unit):
    monkeypatch.setattr(base, "MAX_RECORD", 200_000)  # above the csv module's own limit
    assert len(read(tmp_path, name, content.format("x" * 199_000), unit=unit)[0]) >= 199_000
    with pytest.raises(InputError, match=r"line \d starts a record of over 200,000"):
        read(tmp_path, name, content.format("x" * (200_000 + 2 * (content == "{}"))), unit=unit)


def test_parquet_values_and_class_names(tmp_path):
    rows = Dataset.from_dict({"text": [7, 8], "label": [1, 0]})
    rows.cast_column("label", ClassLabel(names=["neg", "pos"])).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path, "a.parquet", fields=BOTH) == [("7", "pos"), ("8", "neg")]
    write_splits(tmp_path, b={"text": ["a", "b"], "label": [1.0, float("nan")]})
    with pytest.raises(InputError, match=r"b.parquet, row 2 has no value for 'label'"):
        read(tmp_path, "b.parquet", fields=BOTH)


@pytest.mark.parametrize(
    ("targets", "cause"),
    [
        ("x\n\ny\n\n\n", None),
        ("x\n\n", "a.de, line 3 has no partner"),
        ("\n\ny\n", "a.en, line 1 is empty"),
    ],
)
def test_aligned_files_are_read_line_by_line_or_refused(tmp_path, targets, cause):
    (answers := tmp_path / "a.en").write_text(targets)
    arguments = tmp_path, "a.de", "a\n\nb", ("text", "target"), answers
    if cause is None:
        assert read(*arguments) == [("a", "x"), ("b", "y")]
    else:
        with pytest.raises(InputError, match=cause):
            read(*arguments)


def test_subfolders_are_labels(tmp_path, caplog):
    for name in "pos/1.txt", "neg/deep/2.TXT", "pos/cover.jpg":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name[-5])
    assert read(tmp_path, ".", fields=BOTH) == [("2", "neg"), ("1", "pos")]
    assert "cover.jpg" in caplog.text
    (tmp_path / "3.txt").write_text("3")
    with pytest.raises(InputError, match=r"3.txt has no label"):
        read(tmp_path, ".", fields=BOTH)

"""The formats in which corpora are published."""

import gzip
import json

import pytest
from datasets import ClassLabel, Dataset, List
from hypothesis import given
from hypothesis import strategies as st

from seqlab.data.lists import as_list
from seqlab.errors import InputError
from seqlab.readers import base
from seqlab.readers.base import Column, Settings
from seqlab.readers.records import read_columns

word = st.text(st.characters(codec="utf-8", exclude_categories=["Z", "C"]), min_size=1)
word |= st.sampled_from(["#", "#tag", "_", '"', "1-2", "10\xa0000"])
sentences = st.lists(st.lists(st.tuples(word, st.sampled_from(["O", "I-PER"])), min_size=1))
saving = st.tuples(st.sampled_from(["", "\ufeff"]), st.sampled_from(["\n", "\r\n"]), st.booleans())


def read(folder, name, content, text="text", label="label", lists=True, saved=None, **settings):
    mark, ending, is_compressed = saved or ("", "\n", False)
    path = folder / (name + ".gz" * is_compressed)
    if content is not None:
        raw = (mark + content.replace("\n", ending)).encode()
        path.write_bytes(gzip.compress(raw) if is_compressed else raw)
    columns = {
        "text": Column([text], "text_column", nested=lists),
        "label": Column([label], "label_column", True, nested=lists, listed=lists),
    }
    found = [tuple(x.fields.values()) for x in read_columns(path, columns, Settings(**settings))]
    return [tuple(as_list(cell, None) for cell in row) for row in found] if lists else found


def by_column(sentences):
    return [tuple(map(list, zip(*pairs, strict=True))) for pairs in sentences]


@given(sentences, saving, st.sampled_from([" ", "\t", "  "]), st.sampled_from(["\n\n", "\n \n\n"]))
def test_conll_however_it_was_saved(tmp_path, sentences, saved, space, gap):
    blocks = ["\n".join(space.join([x, "NN", tag]) for x, tag in pairs) for pairs in sentences]
    content = gap.join(["-DOCSTART- -X- O", *blocks])
    assert read(tmp_path, "a.conll", content, saved=saved) == by_column(sentences)


@given(sentences, saving)
def test_conllu_has_the_syntactic_words(tmp_path, sentences, saved):
    def block(pairs):
        rows = [("1-2", "both", "_"), *((i, *x) for i, x in enumerate(pairs, 1)), ("1.1", "e", "X")]
        return "# text = a\n" + "".join(
            f"{i}\t{x}\tl\t{tag}" + "\t_" * 6 + "\n" for i, x, tag in rows
        )

    content = "\n".join(map(block, sentences))
    assert read(tmp_path, "a.conllu", content, saved=saved) == by_column(sentences)


def test_another_column_is_chosen_by_number_or_by_name(tmp_path):
    content, expected = "# id 1\nEU NNP B-ORG\nacts VBZ O\n", [(["EU", "acts"], ["NNP", "VBZ"])]
    assert read(tmp_path, "a.conll", content, label="2") == expected
    assert read(tmp_path, "a.conll", content, label="pos", header=["w", "pos", "ne"]) == expected
    line = "1\tNew York\tny\tPROPN\tNNP\tNumber=Sing\t0\troot\t_\t_\n"
    assert read(tmp_path, "a.conllu", line, label="XPOS") == [(["New York"], ["NNP"])]
    assert read(tmp_path, "a.conllu", line, label="feats") == [(["New York"], ["Number=Sing"])]


@given(st.lists(st.tuples(st.text(), word)), saving, st.sampled_from([None, 2]))
def test_a_json_array_is_read_as_rows(tmp_path, rows, saved, indent):
    content = json.dumps([{"text": x, "more": {"label": "a"}} for x, _ in rows], indent=indent)
    found = read(tmp_path, "a.json", content, label="more.label", lists=False, saved=saved)
    assert found == [(text, "a") for text, _ in rows]


def test_an_array_on_one_line_may_be_longer_than_a_record(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "MAX_RECORD", 20)
    content = json.dumps([{"text": "007", "label": 1.50}] * 9)
    assert read(tmp_path, "a.json", content, lists=False) == [("007", "1.5")] * 9


def test_a_fasttext_file_gives_its_texts_and_labels(tmp_path):
    content = "__label__a __label__b one two\n\nthree __label__c\nfour\n"
    found = read(tmp_path, "a.train", content, format="fasttext")
    assert found == [(["one two"], ["a", "b"]), (["three"], ["c"]), (["four"], [])]
    assert read(tmp_path, "a", "__label__2 Fine, yes", lists=False, format="fasttext") == [
        ("Fine, yes", "2")
    ]


def test_parquet_names_the_classes_within_a_list_or_a_struct(tmp_path):
    rows = Dataset.from_dict({"row": [{"words": ["a", "b"]}], "label": [[1, 0]]})
    rows.cast_column("label", List(ClassLabel(names=["O", "X"]))).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path, "a.parquet", None, text="row.words") == [(["a", "b"], ["X", "O"])]


@pytest.mark.parametrize(("way", "text"), [("join", "Win, now,,call"), ("drop", "Win")])
def test_cells_under_empty_headers_are_joined_or_dropped(tmp_path, caplog, way, text):
    content = "label,text,,,,\nham,Hello,,,,\nspam,Win, now,,call,\n"
    found = read(tmp_path, "a.csv", content, lists=False, extra_cells=way)
    assert found == [("Hello", "ham"), (text, "spam")] and "line 3" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "options", "cause"),
    [
        ("a.conll", "a O\n\nNew York B-LOC\n", {}, "line 3 has 3 columns, and the file has 2"),
        ("a.conll", "a O\n", {"label": "ner"}, "label_column= to a number from 1 to 2"),
        ("a.conll", "a\nb\n", {}, "has no 'label' column"),
        ("a.conllu", "\n\n1\ta\tb\n", {}, "line 3 .* word 1 has 3 columns"),
        ("a.conllu", "a O\n", {}, "line 1 .* not CoNLL-U"),
        ("a.json", '[\n{"text": "a", "label": "b"},\n]', {}, "line 3 is not JSON"),
        ("a.json", '[{"text": "a", "label": "b"}, {"text": "c"}]', {}, "item 2 has no 'label'"),
        ("a.json", '{"text": {"de": "a"}, "label": "b"}', {"lists": False}, "such as text.de"),
        ("a", '"__label__a b"', {"format": "fasttext"}, "line 1 has __label__ within a word"),
        ("a.csv.gz", "text,label\n", {}, "not a whole gzip file"),
        ("a.csv", "label,text,\na,b,c\n", {}, "line 2 has 3 cells .*extra_cells=join"),
        ("a", "__label__a __label__b c", {"format": "fasttext", "lists": False}, "list of labels"),
    ],
)
def test_a_malformed_file_is_refused_with_its_cause(tmp_path, name, content, options, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, name, content, **options)


def test_a_compressed_file_that_is_cut_short_is_refused(tmp_path):
    whole = gzip.compress(("text,label\n" + "".join(f"{i},a\n" for i in range(99_999))).encode())
    (tmp_path / "a.csv.gz").write_bytes(whole[:-50])
    with pytest.raises(InputError, match="not a whole gzip file"):
        read(tmp_path, "a.csv.gz", None)


@given(st.lists(st.text()) | st.lists(st.integers()))
def test_a_list_is_read_back_however_it_was_written(items):
    as_numpy_prints = f"[{' '.join(map(repr, items))}]"
    for written in json.dumps(items), str(items), as_numpy_prints:
        assert as_list(written, ",") == items

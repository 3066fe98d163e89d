"""What a file holds reaches a field as it was meant, or is refused with its place."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlab.data.fields import Field, Label, Text
from seqlab.data.files import FileData
from seqlab.data.words import Tags, Words
from seqlab.errors import InputError
from tests.helpers import metrics

numbers = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
leaves = numbers | st.booleans() | st.sampled_from(["12", "1.50", "text"])
nested = st.recursive(leaves, lambda x: st.lists(x) | st.dictionaries(st.sampled_from("ab"), x))


class Json(Field):
    nested = True

    def parse(self, cell):
        return json.loads(cell)


def read(path, **fields):
    data = FileData(test=str(path), label_column="label", cache_dir=str(path.parent / "cache"))
    data.use_fields(fields)
    (chunk,) = data.split("test").chunks()
    return chunk


@pytest.mark.slow
@given(nested)
def test_numbers_within_json_stay_numbers(tmp_path_factory, value):
    path, answers = tmp_path_factory.mktemp("rows") / "a.jsonl", {"start": [12], "more": value}
    path.write_text(json.dumps({"text": "Where?", "answers": answers}))
    assert json.dumps(read(path, text=Text(), answers=Json())["answers"]) == json.dumps([answers])


def test_a_number_among_the_words_of_a_tagging_row_is_read_as_written(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": ["costs", 1.50], "label": [0, 1]}')
    rows = read(tmp_path / "a.jsonl", text=Words(), label=Tags())
    assert rows == {"text": [["costs", "1.50"]], "label": [["0", "1"]]}


@pytest.mark.parametrize("first", ["Rain", " "])
def test_a_space_is_a_word_between_the_tabs_of_a_tagging_file(tmp_path, first):
    (tmp_path / "a.conll").write_text(f"{first}\tO\n \tO\nOslo\tB-LOC\n\nSun\tO\n")
    rows = read(tmp_path / "a.conll", text=Words(), label=Tags())
    assert rows == {"text": [[first, " ", "Oslo"], ["Sun"]], "label": [["O", "O", "B-LOC"], ["O"]]}


def test_a_class_folder_may_be_a_link(tmp_path):
    for folder in "data/neg", "elsewhere":
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "1.txt").write_text(folder)
    (tmp_path / "data/pos").symlink_to(tmp_path / "elsewhere")
    assert read(tmp_path / "data", text=Text(), label=Label())["label"] == ["neg", "pos"]
    (tmp_path / "elsewhere/1.txt").write_text("edited")
    assert read(tmp_path / "data", text=Text())["text"] == ["data/neg", "edited"]


@pytest.mark.parametrize("target", ["nowhere", "data"])
def test_a_link_that_is_broken_or_leads_back_up_is_refused(tmp_path, target):
    (tmp_path / "data/neg").mkdir(parents=True)
    (tmp_path / "data/neg/1.txt").write_text("a text")
    (tmp_path / "data/pos").symlink_to(tmp_path / target)
    with pytest.raises(InputError, match="pos is no file"):
        read(tmp_path / "data", text=Text(), label=Label())


OVERSIZED = {
    "a.conll": ("Sun\tO\n\n" + "word\tO\n" * 40_000, "line 3"),
    "a.conllu": (("1\tword" + "\t_" * 8 + "\n") * 40_000, "line 1"),
    "a.jsonl": (json.dumps({"text": ["word"] * 40_000, "label": ["O"] * 40_000}), "line 1"),
    "a.tsv": ("text\tlabel\n" + "word " * 40_000 + "\t" + "O " * 40_000, "line 2"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_an_oversized_sentence_for_tagging_is_refused_with_its_line(tmp_path, name):
    content, line = OVERSIZED[name]
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}, {line}.*32,768"):
        read(tmp_path / name, text=Words(), label=Tags())


@pytest.mark.slow
def test_the_lstm_tagger_refuses_a_file_that_has_lost_its_blank_lines(cli):
    (cli.folder / "good.conll").write_text("Rain\tO\n \tO\nOslo\tB-LOC\n\n" * 4)
    (cli.folder / "bad.conll").write_text("word\tO\n" * 40_000)
    flags = "model=lstm_tagger", "data=files", "data.train=good.conll", "trainer.max_epochs=1"
    assert "bad.conll, line 1" in cli.error("train", *flags, "data.test=bad.conll")
    run = cli.train(*flags, "data.test=good.conll")
    assert metrics(run)["test/support/LOC"] == 4
    (cli.folder / "in.txt").write_text("short\n" + "word " * 40_000)
    files = f"ckpt_path={run}/checkpoints/best.ckpt", "input=in.txt", "output=out.jsonl"
    assert "in.txt, line 2" in cli.error("predict", *files)

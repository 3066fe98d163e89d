import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlab.data.readers import read_texts
from seqlab.errors import InputError

line = st.text(st.characters(codec="utf-8", exclude_characters="\r\n\0\ufeff"))
saving = st.tuples(st.sampled_from(["", "\ufeff"]), st.sampled_from(["\n", "\r\n", "\r"]))


def read(folder, name, content, **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_texts(folder / name, **options))


@given(st.lists(line | st.sampled_from(["", "NA", "007", "a\u2028b", "\x0c\x85"])), saving)
def test_each_line_is_one_text_however_it_was_saved(tmp_path, texts, saving):
    mark, ending = saving
    assert read(tmp_path, "in.TXT", mark + "".join(text + ending for text in texts)) == texts


@given(st.lists(st.text(st.characters(codec="utf-8"))), saving, st.booleans(), st.integers(1, 2))
def test_each_record_is_one_text_however_it_was_saved(tmp_path, texts, saving, escaped, spacing):
    mark, ending = saving
    lines = [json.dumps({"id": 1, "text": text}, ensure_ascii=escaped) for text in texts]
    assert read(tmp_path, "in.jsonl", mark + (ending * spacing).join(lines)) == texts


def test_a_number_stays_as_it_was_written(tmp_path):
    assert read(tmp_path, "in.jsonl", '{"text": 1.50}\n{"text": 7}') == ["1.50", "7"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding):
    content = "Grüße\nzwei\n".encode(encoding)
    with pytest.raises(InputError, match="encoding="):
        read(tmp_path, "in.txt", content)
    assert read(tmp_path, "in.txt", content, encoding=encoding) == ["Grüße", "zwei"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"text": "cut', "not JSON"),
        ('["a"]', "not an object"),
        ('{"body": "a"}', "text_field="),
        ('{"text": null}', "must be a string"),
        ('{"text": "\\ud83d"}', "half of an escaped character"),
    ],
)
def test_a_bad_record_names_its_line(tmp_path, bad, cause):
    with pytest.raises(InputError, match=f"line 3.*{cause}"):
        read(tmp_path, "in.jsonl", '{"text": "fine"}\n\n' + bad)

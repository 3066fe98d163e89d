import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlab.data.fields import Label, Number, Numbers, Pair, Text
from seqlab.data.files import FileData
from seqlab.errors import InputError
from tests.helpers import write_splits

numbers = st.floats(allow_nan=False, allow_infinity=False, width=32)


def values(tmp_path, name, field, **options):
    data = FileData(
        str(tmp_path / name),
        cache_dir=str(tmp_path / "cache"),
        validation=str(tmp_path / name),
        **options,
    )
    data.use_fields({"text": Text(), "x": field})
    return [x for chunk in data.split("train").chunks() for x in chunk["x"]]


@given(numbers, st.sampled_from(["{!r}", " {!r} ", "{:+.17e}", "{:.17E}"]))
def test_a_number_reads_back_however_it_is_written(number, style):
    assert Number().parse(style.format(number)) == Number().parse(number) == number


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("4,75", 4.75),
        ("0,125", 0.125),
        ("\N{MINUS SIGN}2", -2),
        (".5", 0.5),
        ("1,200.5", 1200.5),
        ("1.200,5", 1200.5),
        ("1\N{NBSP}200,5", 1200.5),
        ("1.200", 1.2),
        ("1,200,000", 1.2e6),
    ],
)
def test_a_number_is_read_as_spreadsheets_write_it(cell, number):
    assert Number().parse(cell) == number


@pytest.mark.parametrize(
    "cell",
    ["", "nan", "inf", "1e39", "1_0", "5%", "1,234", "1,234,5", "1.2.3", None, [1], float("nan")],
)
def test_what_is_no_number_or_could_be_two_is_refused(cell):
    with pytest.raises(ValueError, match=r"number|decimals or thousands"):
        Number().parse(cell)


@pytest.mark.slow
@given(st.lists(st.lists(numbers, min_size=2, max_size=2), min_size=1, max_size=3))
def test_lists_read_the_same_in_every_format(tmp_path, rows):
    lines = [json.dumps({"text": "a", "x": row}) for row in rows]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    (tmp_path / "a.tsv").write_text("text\tx\n" + "".join(f"a\t{row}\n" for row in rows))
    write_splits(tmp_path, a={"text": ["a"] * len(rows), "x": rows})
    for name in "a.jsonl", "a.tsv", "a.parquet":
        assert values(tmp_path, name, Numbers()) == rows


def test_any_label_field_is_tidied_and_never_empty(tmp_path):
    (tmp_path / "a.csv").write_text("text,Genre\na, sci  fi \n")
    assert values(tmp_path, "a.csv", Label(), x_column="genre") == ["sci fi"]
    (tmp_path / "a.csv").write_text("text,x\na,\n")
    with pytest.raises(InputError, match="line 2 has no x"):
        values(tmp_path, "a.csv", Label())


@pytest.mark.parametrize(
    ("fields", "options", "cause"),
    [
        ({"row": Text()}, {}, "cannot be called 'row'"),
        ({"text": Text(), "x": Number()}, {"x_column": "text"}, "two roles"),
        ({"text": Text(), "label": Number()}, {"label_column": None}, "set data.label_column"),
        ({"text": Text()}, {"colour": "red"}, "no setting colour"),
    ],
)
def test_columns_that_do_not_fit_the_fields_are_refused(fields, options, cause):
    with pytest.raises(InputError, match=cause):
        FileData("a.csv", **options).use_fields(fields)


def test_an_optional_field_is_left_out_and_a_misspelt_column_is_pointed_out(caplog):
    data = FileData("a.csv", wieght_column="w")
    data.use_fields({"text": Text(), "pair": Pair(), "weight": Number(optional=True)})
    assert data.columns == {"text": "text"} and "wieght_column=w is not read" in caplog.text

"""data.group_column: in hold-outs, in folds, in the predictions and in the report's test."""

import numpy as np
import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

from seqlab.data.fields import STANDARD_FIELDS, Number
from seqlab.data.files import FileData
from seqlab.data.groups import GroupName
from seqlab.data.splits import Split
from seqlab.errors import InputError
from seqlab.reports.comparison import compare
from seqlab.reports.summary import read_groups
from tests.helpers import best, metrics, records, write_rows
from tests.reports.test_comparison import finished

FIELDS = {"text": STANDARD_FIELDS["text"], "label": STANDARD_FIELDS["label"]}


def split_of(pairs, stratify=True):
    groups, labels = zip(*pairs, strict=True)
    rows = {"text": [*map(str, range(len(pairs)))], "label": labels, "group": groups}
    fields = FIELDS | {"group": GroupName()}
    columns = {x: x for x in fields}
    return Split("train", Dataset.from_dict(rows), columns, fields=fields, stratify=stratify)


PAIRS = st.lists(st.tuples(st.integers(0, 9), st.sampled_from("ab")), min_size=2, max_size=40)


@given(PAIRS.filter(lambda x: len(dict(x)) > 1), st.floats(0.05, 0.95), st.booleans())
def test_a_hold_out_takes_whole_groups_and_about_its_share(pairs, fraction, stratify):
    rest, held = (x.rows[:] for x in split_of(pairs, stratify).hold_out(fraction, seed=0))
    assert not {*rest["group"]} & {*held["group"]}
    assert sorted(map(int, rest["text"] + held["text"])) == [*range(len(pairs))]
    largest = np.bincount([group for group, _ in pairs]).max()
    assert abs(len(held["text"]) - fraction * len(pairs)) <= largest


@given(st.lists(st.integers(1, 5), min_size=6, max_size=12), st.booleans())
def test_the_folds_hold_each_group_once_and_each_class_in_each(sizes, stratify):
    pairs = [(group, "ab"[group % 2]) for group, size in enumerate(sizes) for _ in range(size)]
    folds = [split_of(pairs, stratify).fold(x, 3, seed=1)[1].rows[:] for x in range(3)]
    assert sorted(x for fold in folds for x in {*fold["group"]}) == [*range(len(sizes))]
    assert sum(len(fold["text"]) for fold in folds) == len(pairs)
    assert not stratify or all({*fold["label"]} == {"a", "b"} for fold in folds)


def test_too_few_groups_are_refused():
    with pytest.raises(InputError, match="too few groups"):
        split_of([(0, "a"), (0, "b")] * 5).hold_out(0.5, seed=0)
    with pytest.raises(InputError, match="'b' has 1 groups, too few for 2 folds"):
        split_of([(0, "a"), (1, "a"), (2, "b")] * 5).fold(0, 2, seed=0)


def test_a_tasks_own_field_of_that_name_does_not_group_the_rows(tmp_path):
    rows = [{"text": f"t{i}", "label": "ab"[i % 2], "kind": 1} for i in range(20)]
    data = FileData(
        str(write_rows(tmp_path / "a.jsonl", rows)), label_column="label", group_column="kind"
    )
    data.use_fields(FIELDS | {"group": Number(role="training")})
    assert len(data.split("validation").rows) == 2 and data.split("train").groups is None


def test_a_run_keeps_groups_together_and_records_them(cli):
    rows = [f"word{i},{'ab'[i % 2]},author {i // 4}" for i in range(40)]
    for name, own in ("train", rows), ("test", rows[:6]), ("gap", [*rows, "word,a, "]):
        (cli.folder / f"{name}.csv").write_text("\n".join(["text,label,Author", *own]))
    flags = "model=bow", "data=files", "data.group_column=Author", "trainer.max_epochs=1"
    run = cli.train(*flags, "data.train=train.csv", "data.test=test.csv")
    assert [x["row_group"] for x in records(run / "predictions.jsonl")] == [0, 0, 0, 0, 1, 1]
    held = [int(x["text"][4:]) // 4 for x in records(run / "val_predictions.jsonl")]
    assert len(held) == 4 and len(set(held)) == 1
    assert cli.predict(["word1"], f"ckpt_path={best(run)}")[0]["prediction"] in "ab"
    assert "line 42" in cli.error("train", *flags, "data.train=gap.csv").lower()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["question_answering", "gpt", "bert", "retrieval"])
def test_a_column_that_the_task_reads_can_also_group_and_training_stays_the_same(cli, name):
    flags = f"experiment=toy_{name}", "trainer.max_steps=2"
    plain, grouped = (cli.train_briefly(*flags, *x) for x in ([], ["data.group_column=text"]))
    assert metrics(grouped) == metrics(plain)


@pytest.mark.slow
def test_a_files_text_column_can_also_group(cli):
    (cli.folder / "a.csv").write_text(
        "text,label\n" + "".join(f"t{i // 4},{'ab'[i % 2]}\n" for i in range(40))
    )
    run = cli.train("model=bow", "data=files", "data.train=a.csv", "data.group_column=text")
    assert [x["row_group"] for x in records(run / "val_predictions.jsonl")] == [0] * 4


def test_the_report_resamples_a_groups_rows_together(tmp_path):
    """Ten copies of each row are no more evidence than the row itself."""
    rng, intervals = np.random.default_rng(0), {}
    right = {"old": rng.random(60) < 0.5, "new": rng.random(60) < 0.7}
    for case, copies, key in ("once", 1, "x"), ("copies", 10, "x"), ("groups", 10, "row_group"):
        for name, own in right.items():
            rows = [{"acc": float(x), key: i} for _ in range(copies) for i, x in enumerate(own)]
            finished(tmp_path / case / name, rows, {"test/acc": own.mean()}, model=name)
        new, old = read_groups(tmp_path / case)
        comparison = compare([old, new], [old], ["test/acc"])
        found = comparison.of(new, "test/acc")
        intervals[case] = found.high - found.low
    assert intervals["groups"] == pytest.approx(intervals["once"])
    assert intervals["copies"] < 0.4 * intervals["once"]
    assert "resampled in 60 groups" in comparison.notes()[-1]

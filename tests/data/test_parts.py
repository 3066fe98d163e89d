"""Subsets, folds and named test sets."""

import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

from seqlab.data.hub import HubData
from seqlab.data.module import TextDataModule
from seqlab.errors import InputError
from tests.conftest import SMALL
from tests.helpers import best, metrics, records, write_splits


class Numbers(TextDataModule):
    def __init__(self, size, **options):
        super().__init__(**options)
        self.size = size

    def load(self):
        return {"train": Dataset.from_dict({"text": [str(x) for x in range(self.size)]})}


def texts(data, split):
    return list(data.split(split).rows["text"])


@given(st.integers(5, 30), st.integers(2, 5), st.integers(0, 9))
def test_each_row_is_in_one_fold_and_trained_on_in_the_others(size, count, seed):
    folds = [Numbers(size, num_folds=count, fold=x, seed=seed) for x in range(count)]
    held = [texts(data, "validation") for data in folds]
    assert sorted(int(x) for part in held for x in part) == list(range(size))
    assert max(map(len, held)) - min(map(len, held)) <= 1
    for data, part in zip(folds, held, strict=True):
        assert sorted(map(int, texts(data, "train") + part)) == list(range(size))


def test_subsets_are_seeded_and_nested_and_leave_validation_alone():
    whole, small, large = (Numbers(100, train_rows=x) for x in (None, 10, 40))
    assert len(texts(small, "train")) == 10
    assert {*texts(small, "train")} < {*texts(large, "train")} < {*texts(whole, "train")}
    assert texts(small, "validation") == texts(whole, "validation")
    assert texts(small, "train") == texts(Numbers(100, train_rows=10), "train")
    assert texts(small, "train") != texts(Numbers(100, train_rows=10, seed=1), "train")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_rows": 10}, "more than the 9 rows"),
        ({"num_folds": 5}, "name no fold"),
        ({"fold": 0}, "name no fold"),
        ({"num_folds": 5, "fold": 5}, "name no fold"),
        ({"num_folds": 1, "fold": 0}, "name no fold"),
        ({"num_folds": 11, "fold": 0}, "too few for 11 folds"),
        ({"tests": {"a/b": "train"}}, "cannot name a test set"),
        ({"tests": {"a": "dev"}}, "names the split 'dev'"),
    ],
)
def test_impossible_folds_and_subsets_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Numbers(10, **options).fingerprints()


def test_a_local_copys_named_test_set_is_no_part_of_its_test_split(tmp_path):
    write_splits(tmp_path, test={"text": ["a"]}, test_hard={"text": ["b", "c"]})
    data = HubData(path=str(tmp_path), tests={"hard": "test_hard"}, cache_dir=str(tmp_path / "c"))
    assert {x: texts(data, x) for x in data.splits} == {"test": ["a"], "test_hard": ["b", "c"]}


def test_bow_scores_each_named_test_set_alone(cli):
    rows = {"train": "rain,a\ngoal,b\n" * 20, "easy": "rain,a\ngoal,b\n", "007 ä": "rain,b\n" * 3}
    for name, text in rows.items():
        (cli.folder / f"{name}.csv").write_text(f"text,label\n{text}")
    files = "data=files", "data.train=train.csv", "data.test=easy.csv", "+data.tests.odd=007 ä.csv"
    run = cli.train("model=bow", SMALL[0], *files, "optimizer.lr=0.05", "test_before=true")
    found = metrics(run)
    assert (found["test/acc"], found["test_odd/acc"]) == (1, 0) and "before_odd/acc" in found
    assert [len(records(run / f"{x}predictions.jsonl")) for x in ("", "test_odd_")] == [2, 3]

    (cli.folder / "train.csv").unlink()
    again = metrics(cli.evaluate(f"ckpt_path={best(run)}", "+data.tests.new=easy.csv"))
    assert [again[f"test{x}/acc"] for x in ("", "_odd", "_new")] == [1, 0, 1]
    alone = metrics(cli.evaluate(f"ckpt_path={best(run)}", "split=test_odd"))
    assert alone == {key: x for key, x in found.items() if key.startswith("test_odd/")}

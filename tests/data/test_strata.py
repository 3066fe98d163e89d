"""Each class has its share of a hold-out, of each fold and of a subset."""

from collections import Counter

import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

from seqlab.data.module import TextDataModule
from tests.helpers import best, metrics, records

class_sizes = st.lists(st.integers(5, 40), min_size=2, max_size=4)
seeds = st.integers(0, 99)


class Classes(TextDataModule):
    def __init__(self, sizes, **options):
        super().__init__(label_column="label", **options)
        self.classes = [f"class{i}" for i, size in enumerate(sizes) for _ in range(size)]

    def load(self):
        texts = [str(i) for i in range(len(self.classes))]
        return {"train": Dataset.from_dict({"text": texts, "label": self.classes})}


def counts(data, split):
    found = Counter(data.split(split).rows["label"])
    return [found[name] for name in dict.fromkeys(data.classes)]


@pytest.mark.slow
@given(class_sizes, st.integers(2, 5), seeds)
def test_folds_share_out_each_class_evenly_and_hold_each_row_once(sizes, count, seed):
    folds = [Classes(sizes, num_folds=count, fold=x, seed=seed) for x in range(count)]
    for data in folds:
        shares = zip(counts(data, "validation"), sizes, strict=True)
        assert all(abs(found - size / count) < 1 for found, size in shares)
    held = [int(x) for data in folds for x in data.split("validation").rows["text"]]
    assert sorted(held) == list(range(sum(sizes)))


@given(class_sizes, st.floats(0.25, 0.75), seeds)
def test_a_hold_out_has_each_class_in_proportion(sizes, fraction, seed):
    data = Classes(sizes, validation_fraction=fraction, seed=seed)
    for found, size in zip(counts(data, "validation"), sizes, strict=True):
        assert 0 < found < size and abs(found - fraction * size) <= 2


@pytest.mark.slow
@given(class_sizes, st.integers(4, 7), seeds)
def test_a_subset_has_each_class_and_lies_within_a_larger_one(sizes, size, seed):
    small, large = (Classes(sizes, train_rows=x, seed=seed) for x in (size, size + 2))
    assert min(counts(small, "train")) > 0
    assert {*small.split("train").rows["text"]} < {*large.split("train").rows["text"]}


@pytest.fixture
def bow_on_rare_fraud(cli):
    """Five rows of 200 are fraud, and no text tells which."""
    rows = (f"case {i},{'ok' if i % 40 else 'fraud'}\n" for i in range(200))
    (cli.folder / "a.csv").write_text("text,label\n" + "".join(rows))
    return "model=bow", "data=files", "data.train=a.csv", "seed=0", "trainer.max_epochs=1"


@pytest.mark.slow
def test_no_fold_hides_that_bow_misses_the_rare_class(cli, bow_on_rare_fraud):
    for fold in range(5):
        scores = metrics(cli.train(*bow_on_rare_fraud, "data.num_folds=5", f"data.fold={fold}"))
        assert scores["val/support/fraud"] == 1 and scores["val/macro_f1"] < 0.5
    too_many = "data.num_folds=6", "data.fold=0"
    assert "'fraud' has 5 rows" in cli.error("train", *bow_on_rare_fraud, *too_many)


@pytest.mark.slow
def test_bow_has_the_rare_class_in_a_small_subset_and_in_validation(cli, bow_on_rare_fraud):
    run = cli.train(*bow_on_rare_fraud, "data.train_rows=10", "data.validation_fraction=0.05")
    assert metrics(run)["val/support/fraud"] == 1
    again = cli.evaluate(f"ckpt_path={best(run)}", "split=validation")
    assert records(again / "predictions.jsonl") == records(run / "val_predictions.jsonl")

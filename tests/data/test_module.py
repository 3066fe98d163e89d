import os
from pkgutil import resolve_name

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from datasets import Dataset

from seqlab.data.hub import HubData
from seqlab.data.module import TextDataModule
from seqlab.data.preprocess import Preprocessor
from seqlab.data.tokenizers import Words
from seqlab.errors import InputError
from tests.families import skip_if_left_out
from tests.helpers import write_splits


def reviews(count, word="film"):
    return {
        "text": [f"{word} {i}" for i in range(count)],
        "label": [2 * i // count for i in range(count)],
    }


def local(folder, **options):
    return HubData("unused", path=str(folder), label_column="label", **options)


def connected(data, **settings):
    train = data.split("train")
    data.connect(
        Preprocessor(data.cache.tokenizer(Words(), train), **settings), train.labels(), list
    )
    return data


def texts(data, split):
    return [text for chunk in data.split(split).chunks() for text in chunk["text"]]


@pytest.mark.parametrize("kind", ["seq2seq.toy:ReversedDigits", "classification.toy:Topics"])
def test_synthetic_splits_are_seeded_and_disjoint(kind):
    skip_if_left_out(f"seqlab.tasks.{kind}")

    def draw(seed):
        data = resolve_name(f"seqlab.tasks.{kind}")(train_size=300, eval_size=50, seed=seed)
        return [text for split in ("train", "validation", "test") for text in texts(data, split)]

    assert len(set(draw(0))) == 400
    assert draw(0) == draw(0) != draw(1)


def test_validation_is_a_seeded_mix_of_train_and_never_of_test(tmp_path):
    folder = write_splits(tmp_path, train=reviews(200), test=reviews(50, "secret"))
    data = local(folder)
    held = texts(data, "validation")

    assert len(held) == 20
    assert sorted(held + texts(data, "train")) == sorted(reviews(200)["text"])
    assert data.split("validation").labels() == ["0", "1"]  # although train is sorted by label
    torch.manual_seed(5)
    assert texts(local(folder), "validation") == held != texts(local(folder, seed=1), "validation")


def test_the_tokenizer_sees_only_training_text(tmp_path):
    splits = {name: reviews(4, name) for name in ("train", "validation", "test")}
    vocabulary = connected(
        local(write_splits(tmp_path, **splits))
    ).preprocessor.tokenizer.get_vocab()
    assert set(splits) & set(vocabulary) == {"train"}


def test_equal_content_is_tokenised_once_and_other_settings_anew(tmp_path, monkeypatch):
    first, second = (write_splits(tmp_path / name, train=reviews(30, "once")) for name in "ab")
    connected(local(first)).tokenised("train")
    calls, original = [], Dataset.map
    monkeypatch.setattr(Dataset, "map", lambda *a, **k: calls.append(1) or original(*a, **k))

    rows = connected(local(second)).tokenised("train")
    assert not calls and rows.cache_files
    shorter = connected(local(second), max_source_length=2).tokenised("train")
    assert len(calls) == 1
    assert (rows[0]["source_length"], shorter[0]["source_length"]) == (3, 2)


def test_an_edit_of_equal_size_and_time_is_noticed(tmp_path):
    path = tmp_path / "train.parquet"
    for word in "aaaa", "bbbb":
        pq.write_table(pa.table(reviews(10, word)), path, compression="none")
        os.utime(path, (0, 0))
        assert word in connected(local(tmp_path)).preprocessor.tokenizer.get_vocab()


def test_an_unlabelled_extra_split_is_left_alone(tmp_path):
    extra = {"text": ["x"], "label": [-1]}
    data = local(write_splits(tmp_path, train=reviews(10), test=reviews(4), unsupervised=extra))
    assert len(texts(data, "train") + texts(data, "validation")) == 10


def test_a_hub_name_and_its_subset_reach_datasets(monkeypatch):
    def load_dataset(name, subset):
        return {"train": Dataset.from_dict(reviews(10, f"{name} {subset}"))}

    monkeypatch.setattr("datasets.load_dataset", load_dataset)
    data = HubData("someone/reviews", "2.0", label_column="label")
    assert texts(data, "train")[0].startswith("someone/reviews 2.0")


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        (
            {"text": ["a", None], "label": [0, 1]},
            "Row 2 of the test split has nothing in column 'text'",
        ),
        (
            {"text": ["a", "b"], "label": [0, None]},
            "Row 2 of the test split has nothing in column 'label'",
        ),
        ({"text": ["a", "b"], "label": [0, 7]}, "Row 2 of the test split has the label '7'"),
    ],
)
def test_a_bad_row_is_named(tmp_path, test, cause):
    data = connected(local(write_splits(tmp_path, train=reviews(10), test=test)))
    with pytest.raises(InputError, match=cause):
        data.tokenised("test")


class Named(TextDataModule):
    def __init__(self, *names, **options):
        super().__init__(label_column="label", **options)
        self.names = names

    def load(self):
        return {name: Dataset.from_dict(reviews(10, name)) for name in self.names}


@pytest.mark.parametrize("name", ["dev", "val", "valid"])
def test_splits_under_their_other_usual_names_are_read(name):
    data = Named("train", name, "test_news", "hard", tests={"hard": "hard"})
    assert texts(data, "validation")[0] == f"{name} 0" and len(texts(data, "train")) == 10
    assert sorted(data.test_splits) == ["test_hard", "test_news"]


@pytest.mark.parametrize("names", [["train", "holdout"], ["train", "validation", "dev"]])
def test_a_split_that_nothing_would_read_is_refused(names):
    with pytest.raises(InputError, match=f"a split '{names[-1]}', which nothing would read"):
        Named(*names).split("train")

"""Local folders that are laid out as the hub's data sets are."""

import logging
import os
import shutil
from pathlib import Path
from unittest.mock import ANY

import datasets
import pytest
from datasets import ClassLabel, Dataset

from seqlab.data import cache, hub
from seqlab.data.files import FileData
from seqlab.data.hub import HubData
from seqlab.data.splits import Split
from seqlab.errors import InputError
from tests.helpers import best, edit_json, last, metrics, records, stored, write_splits

CLASSES = ["entailment", "neutral", "contradiction"]


def write(path, labels, *columns):
    texts = {x: [f"{path.stem} {x} {i}" for i in range(len(labels))] for x in columns or ["text"]}
    rows = Dataset.from_dict(texts | {"label": labels})
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.cast_column("label", ClassLabel(names=CLASSES)).to_parquet(path)


@pytest.fixture
def glue(tmp_path):
    sizes = {"train": 9, "validation_matched": 3, "validation_mismatched": 6}
    splits = {name: [0, 1, 2] * (size // 3) for name, size in sizes.items()}
    for name, labels in (splits | {"test_matched": [-1] * 4, "test_mismatched": [-1] * 5}).items():
        path = tmp_path / "glue" / "mnli" / f"{name}-00000-of-00001.parquet"
        write(path, labels, "premise", "hypothesis")
    return tmp_path / "glue"


def sizes(data):
    return {name: len(split.rows) for name, split in data.splits.items()}


def test_glue_knows_its_columns_and_predicts_its_unlabelled_test(cli, glue, capsys):
    flags = "model=bow", "data=glue", "data.subset=mnli", f"data.path={glue}", "seed=0"
    run = cli.train(*flags, "+data.tests.mm=validation_mismatched", "trainer.max_epochs=1")
    scores, answers = metrics(run), records(run / "predictions.jsonl")
    assert (scores["val/support/neutral"], scores["test_mm/support/neutral"]) == (1, 2)
    assert not [name for name in scores if name.startswith("test/")]
    assert [x["row"] for x in answers] == [0, 1, 2, 3] and "reference" not in answers[0]
    assert "premise 0\t" in answers[0]["text"] and answers[0]["prediction"] in CLASSES
    assert "predicted and not scored" in capsys.readouterr().out
    other = cli.evaluate(f"ckpt_path={best(run)}", "data.splits.test=test_mismatched")
    assert len(records(other / "predictions.jsonl")) == 5
    assert stored(cli.train(f"ckpt_path={last(run)}", "trainer.max_epochs=2"), "last")["epoch"] > 0


def test_two_validation_splits_are_not_merged_and_do_not_vanish_silently(glue, caplog):
    options = {"path": str(glue), "subset": "mnli", "text_column": "premise"}
    assert sizes(HubData(**options)) == {"train": 8, "validation": 1}
    assert "data.splits.validation=validation_matched" in caplog.text
    chosen = HubData(**options, splits={"validation": "validation_mismatched"})
    assert sizes(chosen) == {"train": 9, "validation": 6}
    with pytest.raises(InputError, match="'dev', and the data has only test_matched"):
        sizes(HubData(**options, splits={"validation": "dev"}))


@pytest.mark.parametrize(
    "names",
    [
        "train_1 train_2 val test",
        "data/train-00000-of-00002-9a7f data/train-00001-of-00002-0b1c data/dev data/test",
        "train/0000 train/0001 validation/0000 test/0000",
    ],
)
def test_shards_are_joined(tmp_path, names):
    for name in names.split():
        write(tmp_path / f"{name}.parquet", [0, 1])
    assert sizes(HubData(path=str(tmp_path))) == {"train": 4, "validation": 2, "test": 2}


def test_stray_rows_without_a_label_are_dropped_and_counted(cli, capsys):
    write(cli.folder / "snli/train.parquet", [0, -1, 1, 2, -1, 0])
    write(cli.folder / "snli/test.parquet", [0, -1, 1])
    flags = "model=bow", "data=hub", "data.path=snli", "data.label_column=label"
    run = cli.train(*flags, "trainer.max_epochs=1")
    assert [x["row"] for x in records(run / "predictions.jsonl")] == [0, 2]
    said = capsys.readouterr().out
    assert "2 of the 6 rows in train have the label -1" in said and "1 of the 3 rows" in said


@pytest.mark.parametrize(("train", "is_scored"), [([-1, 1], True), ([0.5, 4.0], False)])
def test_minus_one_is_an_answer_only_if_train_has_it(tmp_path, train, is_scored):
    splits = {"train": {"text": ["a", "b"], "label": train}, "test": {"text": ["c"], "label": [-1]}}
    data = HubData(path=str(write_splits(tmp_path, **splits)), label_column="label")
    files = {split: str(tmp_path / f"{split}.parquet") for split in splits}
    for source in data, FileData(**files, label_column="label"):
        assert source.split("test").is_scored == is_scored and len(source.split("test").rows) == 1


def test_minus_one_against_one_is_not_taken_for_missing_labels(tmp_path):
    path = str(write_splits(tmp_path, train={"text": [*"abcd"], "label": [-1, 1] * 2}))
    with pytest.raises(InputError, match="a label from 0 to 1"):
        HubData(path=path, label_column="label", label_names=["neg", "pos"]).fingerprints()
    data = HubData(path=path, label_column="label", label_names={-1: "neg", 1: "pos"})
    assert next(data.split("train").whole.chunks())["label"] == ["neg", "pos"] * 2


def test_a_revision_and_files_reach_the_hub(monkeypatch):
    asked, rows = [], {"train": Dataset.from_dict({"text": ["a", "b"]})}
    monkeypatch.setattr(hub.datasets, "load_dataset", lambda *x, **y: asked.append((x, y)) or rows)
    rows["unsupervised"] = rows["train"]
    loaded = HubData("a/b", "en", revision="0123", data_files={"train": "x-*"}).load()
    assert loaded.keys() == rows.keys()
    options = {"revision": "0123", "data_files": {"train": "x-*"}, "cache_dir": ANY}
    assert asked == [(("a/b", "en"), options)]


def test_offline_each_revision_is_the_one_that_was_downloaded_under_its_name(tmp_path, monkeypatch):
    def download(name, subset, revision=None, cache_dir=None):
        """Leaves the cache as the hub's data set lab/set would, with the revision as its text."""
        source = write_splits(tmp_path / str(revision), train={"text": [str(revision)]})
        builder = datasets.load_dataset_builder(str(source), cache_dir=str(tmp_path / "built"))
        root = Path(cache_dir or datasets.config.HF_DATASETS_CACHE, "lab___set/default/0.0.0")
        builder.download_and_prepare()
        shutil.copytree(builder.cache_dir, root / str(revision))
        for path in (root / str(revision)).glob("*.arrow"):
            path.rename(path.with_name("set-train.arrow"))
        edit_json(root / str(revision) / "dataset_info.json", dataset_name="set")
        return builder.as_dataset()

    def text(revision):
        return HubData("lab/set", revision=revision).load()["train"][0]["text"]

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    with monkeypatch.context() as online:
        online.setattr(datasets, "load_dataset", download)
        assert [text(x) for x in (None, "v1", "v2")] == ["None", "v1", "v2"]
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    assert [text(x) for x in (None, "v1", "v2")] == ["None", "v1", "v2"]
    with pytest.raises(InputError, match="Could not load lab/set"):
        text("v3")


def test_data_files_choose_within_a_folder_by_its_name_or_path(tmp_path):
    for name, labels in ("a", [0] * 3), ("b", [1] * 4), ("c", [2] * 5):
        write(tmp_path / "set" / f"{name}.parquet", labels)
    files = {"train": ["a.parquet", "b.parquet"], "validation": "c*"}
    for key in "name", "path":
        data = HubData(**{key: str(tmp_path / "set")}, data_files=files)
        assert sizes(data) == {"train": 7, "validation": 5}


def test_a_dotted_column_name_reads_a_nested_field(tmp_path):
    pairs = [{"de": "ein Hund", "en": "a dog"}] * 2
    write_splits(tmp_path / "wmt", train={"translation": pairs})
    columns = {"text_column": "translation.de", "target_column": "translation.en"}
    file = str(tmp_path / "wmt/train.parquet")
    for data in HubData(path=str(tmp_path / "wmt"), **columns), FileData(file, **columns):
        assert list(data.split("train").chunks()) == [{"text": ["ein Hund"], "target": ["a dog"]}]


@pytest.mark.parametrize("names", ["{1:rain,2:goal,3:bank}", "names.txt"])
def test_label_names_as_a_map_or_a_file(cli, names):
    first = int(names.startswith("{"))
    rows = "".join(f"{x},{i}\n" for i, x in enumerate(["rain", "goal", "bank"], first))
    (cli.folder / "a.csv").write_text("text,label\n" + rows * 4)
    (cli.folder / "names.txt").write_text("rain\r\ngoal\r\nbank\r\n\r\n", encoding="utf-8-sig")
    files = "data=files", "data.train=a.csv", "data.test=a.csv", f"data.label_names={names}"
    run = cli.train("model=bow", *files, "trainer.max_epochs=1")
    again = cli.evaluate(f"ckpt_path={best(run)}", "data=files", "data.test=a.csv")
    resumed = cli.train(f"ckpt_path={last(run)}", "trainer.max_epochs=2")
    for folder in run, again, resumed:
        assert all(x["text"] == x["reference"] for x in records(folder / "predictions.jsonl"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,text\n1,rain\n2,goal\n"),
        ("a.csv", "text,label\nrain,\ngoal,\n"),
        ("a.jsonl", '{"text": "rain", "label": null}\n{"text": "goal"}\n'),
        ("a.txt", "rain\ngoal\n"),
    ],
)
def test_a_test_file_without_labels_is_predicted(cli, bow_run, name, content):
    (cli.folder / name).write_text(content)
    run = cli.evaluate(f"ckpt_path={best(bow_run)}", "data=files", f"data.test={name}")
    assert [x["prediction"] for x in records(run / "predictions.jsonl")] == ["weather", "sport"]
    assert metrics(run) == {}


def test_a_test_file_with_some_labels_is_refused(cli, bow_run):
    (cli.folder / "a.jsonl").write_text('{"text": "rain"}\n{"text": "goal", "label": "sport"}\n')
    flags = f"ckpt_path={best(bow_run)}", "data=files", "data.test=a.jsonl"
    assert "line 1 has no 'label'" in cli.error("eval", *flags)


def test_an_encoder_decoder_predicts_a_test_file_without_targets(cli, lstm_run):
    (cli.folder / "a.txt").write_text("one two three four\n")
    run = cli.evaluate(f"ckpt_path={best(lstm_run)}", "data=files", "data.test=a.txt")
    assert [x["prediction"] for x in records(run / "predictions.jsonl")] == ["4 3 2 1"]


@pytest.mark.parametrize("kind", ["files", "hub"])
def test_a_warm_start_reads_no_row_and_no_byte(tmp_path, monkeypatch, caplog, kind):
    write(tmp_path / "set/train.parquet", [0, 1, 2] * 4)
    (path := tmp_path / "a.csv").write_text("text,label\na,x\n\nb,y\n")
    monkeypatch.setattr(cache, "SETTLED_SECONDS", 0)

    def start():
        options = {"label_column": "label", "cache_dir": str(tmp_path / "cache")}
        if kind == "hub":
            return HubData(path=str(tmp_path / "set"), **options).fingerprints()
        return FileData(str(path), **options).fingerprints()

    cold = start()
    caplog.clear()
    with monkeypatch.context() as patch, caplog.at_level(logging.WARNING):
        for owner, name in (Split, "chunks"), (FileData, "_rows"), (cache, "content_digest"):
            patch.setattr(owner, name, None)
        assert start() == cold
    assert ("line 3 is a blank row" in caplog.text) == (kind == "files")
    was = path.stat()
    path.write_text("text,label\nc,x\n\nd,y\n")
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert (start() != cold) == (kind == "files")


@pytest.mark.slow
def test_several_processes_tokenise_as_one_does(cli):
    flags = "model=bow", "data.train_size=2500"
    one, two = (
        cli.train_briefly(*flags, f"data.tokenise_workers={x}", f"data.cache_dir=cache{x}")
        for x in (1, 2)
    )
    assert metrics(one) == metrics(two)
    assert len(list(cli.folder.glob("cache2/*/rows_*.arrow"))) == 6
    (cli.folder / "a.csv").write_text("text,label\na,sport\nb,new\n")
    flags = f"ckpt_path={best(one)}", "data=files", "data.test=a.csv", "data.tokenise_workers=2"
    assert "line 3 has the label 'new'" in cli.error("eval", *flags)

import os

import pytest

from seqlab.data.files import FileData
from tests.helpers import best, metrics

STORY = "The cat purrs.\nIt eats fish.\n\n\nThe dog barks.\n"


def texts(path, tmp_path, **options):
    return list(
        FileData(str(path), cache_dir=str(tmp_path / "cache"), **options).load()["train"]["text"]
    )


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        (None, ["007", STORY.strip()]),
        ("paragraph", ["007", "The cat purrs.\nIt eats fish.", "The dog barks."]),
        ("line", ["007", *STORY.splitlines()]),
    ],
)
def test_a_folder_as_people_keep_it(tmp_path, unit, expected):
    (folder := tmp_path / "texts [1]").joinpath("b").mkdir(parents=True)
    (folder / "a.txt").write_text("007")
    (folder / "b" / "Story.TXT").write_text(STORY, encoding="utf-8-sig", newline="\r\n")
    for name in "._a.txt", ".DS_Store", "cover.jpg":
        (folder / name).write_bytes(b"\0\xff")
    assert texts(folder, tmp_path, unit=unit) == expected


def test_an_edit_of_equal_size_and_time_is_seen(tmp_path):
    path = tmp_path / "a.jsonl"
    for text in "one", "two":
        path.write_text(f'{{"text": "{text}"}}\n')
        os.utime(path, (0, 0))
        assert texts(path, tmp_path) == [text]


def test_pretraining_on_a_folder_and_scoring_it_from_elsewhere(cli):
    (folder := cli.folder / "Bücher, alt").mkdir()
    for i in range(5):
        (folder / f"{i}.txt").write_text(f"{STORY}It is day {i}.")
    run = cli.train(
        "experiment=bert_pretrain", "data=files", f"data.train={folder.name}", "trainer.max_steps=2"
    )
    cli.folder = run
    again = metrics(cli.evaluate(f"ckpt_path={best(run)}", "split=validation"))
    assert again["val/loss"] == pytest.approx(metrics(run)["val/loss"])


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("", "data.train="),
        ("data.train=none.txt", "check data.train="),
        ("data.train=bare", "no .txt file in"),
        ("data.train=empty.txt", "train split has no rows"),
        ("data.train=latin.txt", "data.encoding=cp1252"),
        ("data.train=a.jsonl", "data.text_column="),
        ("data.train=a.jsonl data.label_column=x", "texts alone"),
        ("data.train=a.jsonl data.unit=page", "paragraph"),
    ],
)
def test_bad_input(cli, overrides, cause):
    (cli.folder / "bare").mkdir()
    for name, content in ("empty.txt", b""), ("latin.txt", b"caf\xe9"), ("a.jsonl", b'{"x": ""}'):
        (cli.folder / name).write_bytes(content)
    assert cause in cli.error("train", "model=bert", "data=files", *overrides.split())

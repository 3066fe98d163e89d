import sys

import pytest

from seqlab.data.files import FileData
from seqlab.data.hub import HubData
from seqlab.data.preprocess import Preprocessor
from seqlab.data.tokenizers import Words
from tests.helpers import metrics, write_splits

DAMAGE = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "empty": lambda path: path.write_bytes(b""),
    "missing": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", ["files", "local copy"])
def test_any_damaged_file_is_built_again(tmp_path, kind, damage):
    source, cache = write_splits(tmp_path / "d", test={"text": ["a b", "b c"]}), tmp_path / "cache"

    def tokens():
        data = HubData(path=str(source), cache_dir=str(cache))
        if kind == "files":
            data = FileData(test=str(source / "test.parquet"), cache_dir=str(cache))
        data.connect(Preprocessor(data.cache.tokenizer(Words(), data.split("test"))), [], list)
        return [row["source_ids"].tolist() for row in data.tokenised("test")]

    expected = tokens()
    files = [path for path in cache.rglob("*") if path.suffix in (".arrow", ".json")]
    assert len(files) >= 6
    for path in files:
        DAMAGE[damage](path)
        assert tokens() == expected


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_table_in_the_cache_of_datasets_is_built_again(tmp_path, monkeypatch, damage):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    name = str(write_splits(tmp_path / "d", test={"text": ["a b", "b c"]}))
    HubData(name).load()
    (table,) = (tmp_path / "cache").rglob("*.arrow")
    DAMAGE[damage](table)
    assert list(HubData(name).load()["test"]["text"]) == ["a b", "b c"]


TASK = """
from own_cleaning import clean
from seqlab.data.fields import Text
from seqlab.tasks.base import Task
from seqlab.contracts import Logged, Loss

class Cleaned(Text):
    def tokenise(self, texts, preprocessor):
        return super().tokenise([*map(clean, texts)], preprocessor)

class Counting(Task):
    fields = {"text": Cleaned()}

    @classmethod
    def model_sizes(cls, learned):
        return {"num_classes": 1}

    def losses(self, batch):
        size = self.model(*batch.text).square().mean()
        return {"size": Loss(size), "tokens": Logged(batch.text.lengths.float())}
"""


@pytest.mark.slow
def test_an_edit_to_a_helper_of_a_field_is_not_hidden_by_the_cache(cli):
    (cli.folder / "conf").mkdir()
    (cli.folder / "own_counting.py").write_text(TASK)
    own = "task=regression", "task._target_=own_counting.Counting", "task.metrics=null"
    flags = "--config-dir", "conf", "model=bow", *own, "data.cache_dir=cache", "trainer.max_steps=1"
    tokens = []
    for cleaned in "text", "text + ' ' + text":
        (cli.folder / "own_cleaning.py").write_text(f"def clean(text):\n    return {cleaned}\n")
        tokens.append(metrics(cli.train(*flags))["test/tokens"])
        for name in "own_counting", "own_cleaning":  # as in a new process
            del sys.modules[name]
    assert tokens[1] > 1.5 * tokens[0]

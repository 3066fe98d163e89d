import pytest

from seqlab.data.files import FileData
from seqlab.data.hub import HubData
from seqlab.data.preprocess import Preprocessor
from seqlab.data.tokenizers import Words
from tests.helpers import write_splits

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
def test_so_is_a_table_in_the_cache_of_datasets(tmp_path, monkeypatch, damage):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    name = str(write_splits(tmp_path / "d", test={"text": ["a b", "b c"]}))
    HubData(name).load()
    (table,) = (tmp_path / "cache").rglob("*.arrow")
    DAMAGE[damage](table)
    assert list(HubData(name).load()["test"]["text"]) == ["a b", "b c"]

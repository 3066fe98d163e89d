"""A stored result is reused only while the files and the code that its run read are unchanged."""

import importlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqlab.reports.summary import read_groups
from seqlab.runs import files_read, watching
from seqlab.runs.files_read import changed_since, read_record, record_path
from seqlab.runs.watching import Recorder
from seqlab.settings import code
from tests.helpers import best, last, metrics, slow_but_the_first


@pytest.fixture
def watched(tmp_path, monkeypatch):
    """`watched(read)` records a function's reads, and returns one that lists what has changed."""
    monkeypatch.chdir(tmp_path)
    (run := tmp_path / "run").mkdir()

    def watched(read):
        with watching.watching(Recorder(record_path(run, True), {}), ()):
            read()
        return lambda: sorted(x.relative for x in changed_since(run, os.urandom(8).hex()))

    return watched


def write(name, text="a"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def test_a_file_counts_by_its_content_and_a_missing_one_by_its_absence(watched):
    def read():
        Path("data/labels.txt").read_text()
        with pytest.raises(FileNotFoundError):
            Path("data/corrections.txt").read_text()

    write("data/labels.txt"), write("data/unread.txt")
    changed = watched(read)
    write("data/labels.txt"), write("data/unread.txt", "b")
    assert changed() == []
    write("data/labels.txt", "b"), write("data/corrections.txt")
    assert changed() == ["data/corrections.txt", "data/labels.txt"]


@pytest.mark.parametrize("folder", ["data", "."])
def test_a_new_file_counts_in_a_folder_that_was_listed(watched, folder):
    write(f"{folder}/1.csv")
    changed = watched(lambda: [x.read_text() for x in Path(folder).glob("*.csv")])
    write(f"{folder}/notes.txt"), write("logs/other_run/metrics.json")
    assert changed() == []
    write(f"{folder}/2.csv")
    assert changed() == [os.path.normpath(f"{folder}/*.csv")]


def test_an_edit_that_keeps_the_size_and_the_time_counts(watched, monkeypatch):
    monkeypatch.setattr(files_read, "SETTLED_NANOSECONDS", 0)
    write("rows.txt")
    changed, before = watched(lambda: Path("rows.txt").read_text()), Path("rows.txt").stat()
    assert read_record(Path("run"))[str(Path("rows.txt").absolute())].stamp and changed() == []
    while Path("rows.txt").stat().st_ctime_ns == before.st_ctime_ns:
        write("rows.txt", "b")
    os.utime("rows.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert changed() == ["rows.txt"]


def test_what_the_run_writes_is_no_input(watched):
    def read():
        Path("results.txt").write_text(Path("results.txt").read_text() + "more")
        with tempfile.TemporaryDirectory(dir=".") as folder, tempfile.NamedTemporaryFile(dir="."):
            write(f"{folder}/part.txt"), Path(folder, "part.txt").read_text()
        Path("rows.txt").read_text()

    write("results.txt"), write("rows.txt")
    changed = watched(read)
    write("results.txt", "other"), write("rows.txt", "other")
    assert changed() == ["rows.txt"]


@pytest.mark.parametrize("layout", ["images/{}.jpg", "videos/{}/frame.jpg"])
def test_many_files_are_few_entries_and_are_not_read_to_be_checked(watched, monkeypatch, layout):
    monkeypatch.setattr(files_read, "MOST_HASHED_FILES", 100)
    for name in (names := [layout.format(number) for number in range(300)]):
        write(name)
    changed = watched(lambda: [Path(name).read_text() for name in names])
    assert len(read_record(Path("run"))) < 70 and changed() == []
    os.utime(names[-1], (0, 0))
    assert len(changed()) == 1


MODULE = """
import functools, importlib, json, pathlib
import pyarrow.parquet, torch
from lightning import LightningDataModule, LightningModule
from torch.utils.data import DataLoader, Dataset
from own_package import FROM_PACKAGE

AT_IMPORT = float(pathlib.Path("at_import.txt").read_text())

@functools.cache
def cached():
    return float(pathlib.Path("cached.txt").read_text())

class Net(LightningModule):
    def __init__(self, function):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        plugin = importlib.import_module("own_" + "plugin")
        self.total = function() + plugin.VALUE + FROM_PACKAGE + AT_IMPORT + cached()

    def training_step(self, batch, index):
        return self.layer(batch[:, None].float()).sum()

    def validation_step(self, batch, index):
        self.log("val/loss", 0.0)

    def test_step(self, batch, index):
        self.log("test/total", self.total + batch.sum())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

class Lazy(Dataset):
    def __init__(self, value):
        self.value = value

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self.value + float(pathlib.Path("in_worker.txt").read_text())

class Data(LightningDataModule):
    def __init__(self, data_dir, start_method=None):
        super().__init__()
        self.data_dir, self.start_method = data_dir, start_method

    def train_dataloader(self):
        return DataLoader([1.0])

    val_dataloader = train_dataloader

    def test_dataloader(self):
        value = pyarrow.parquet.read_table(f"{self.data_dir}/test.parquet")["x"][0].as_py()
        options = {"num_workers": 1, "multiprocessing_context": self.start_method}
        return DataLoader(Lazy(value), **options if self.start_method else {})
"""
FILES = {
    "at_import.txt": "{}",
    "cached.txt": "{}",
    "in_worker.txt": "{}",
    "conf/own_plugin.py": "VALUE = {}",
    "conf/own_functions.py": "def value(): return {}",
    "checkout/own_package/__init__.py": "FROM_PACKAGE = {}",
    "points/test.parquet": None,
}
OWN = "--config-dir", "conf", "model=net", "data=points", "trainer.max_epochs=1"


def set_value(name, value):
    """And forget what this process has loaded, as a new command would."""
    if FILES[name] is None:
        Path(name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"x": [float(value)]}), name)
    else:
        write(name, FILES[name].format(value))
    for module in [x for x in sys.modules if x.startswith("own_")]:
        del sys.modules[module]
    watching._watch.earlier.clear()
    importlib.invalidate_caches()


@pytest.fixture
def project(cli, monkeypatch):
    """A plain module whose test/total is the sum of a number from each of `FILES`."""
    monkeypatch.chdir(cli.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    function = "{_target_: hydra.utils.get_method, path: own_functions.value}"
    write("conf/own_module.py", MODULE)
    write("conf/model/net.yaml", f"_target_: own_module.Net\nfunction: {function}")
    write("conf/data/points.yaml", "_target_: own_module.Data\ndata_dir: points")
    write("checkout/own_package-1.dist-info/METADATA", "Name: own_package\nVersion: 1\n")
    sys.path.append(str(cli.folder / "checkout"))
    for name in FILES:
        set_value(name, 1)
    yield
    set_value("cached.txt", 1)


@pytest.mark.parametrize("name", slow_but_the_first(reversed(FILES)))
def test_no_job_of_a_sweep_outlives_an_edit_to_what_it_depends_on(cli, project, capsys, name):
    sweep = "-m", *OWN, "seed=1,2", "hydra.sweep.dir=sweep"
    cli("train", *sweep)
    set_value(name, 1)
    cli("train", *sweep)
    assert capsys.readouterr().out.count("has finished before") == 2

    set_value(name, 11)
    cli("train", *sweep)
    scores = [group.score("test/total") for group in read_groups("sweep")]
    assert scores == [(7, 0, 2), (17, 0, 2)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "flag", ["+data.start_method=fork", "+data.start_method=spawn", "trainer=ddp_sim"]
)
def test_reads_in_other_processes_count(cli, project, flag):
    command = *OWN, flag, "seed=1", "hydra.run.dir=run"
    cli("train", *command)
    set_value("in_worker.txt", 2)
    assert "in_worker.txt has changed since" in cli.error("train", *command)


@pytest.mark.slow
def test_a_run_and_an_evaluation_name_the_setting_whose_data_has_changed(cli, project):
    train = "train", *OWN, "seed=1", "hydra.run.dir=run"
    cli(*train)
    evaluate = "eval", *OWN[:2], f"ckpt_path={best(Path('run'))}", "hydra.run.dir=scored"
    cli(*evaluate)
    set_value("points/test.parquet", 2)
    for command in train, evaluate:
        assert "which data.data_dir leads to, has changed since" in cli.error(*command)

    # The run may go on over the new data, and then stands for neither version.
    more = "trainer.max_epochs=1", "hydra.run.dir=run"
    cli("train", *OWN[:2], f"ckpt_path={last(Path('run'))}", *more)
    assert metrics(Path("run"))["test/total"] == 8
    set_value("points/test.parquet", 1)
    assert "has changed since" in cli.error(*train)


@pytest.mark.slow
def test_a_copy_of_the_project_goes_by_its_own_files(cli, project, capsys, monkeypatch):
    command = "train", *OWN, "seed=1", "hydra.run.dir=run"
    cli(*command)
    cli.folder = shutil.copytree(cli.folder, f"{cli.folder}-copy")
    monkeypatch.chdir(cli.folder)
    cli(*command)
    assert "has finished before" in capsys.readouterr().out
    set_value("points/test.parquet", 2)
    assert "has changed since" in cli.error(*command)


def test_a_large_package_from_a_checkout_has_one_digest_of_all_its_files(project, monkeypatch):
    monkeypatch.setattr(code, "MOST_FILES", 1)
    monkeypatch.syspath_prepend("conf")
    digests = []
    for value in "ab":
        for name in "one", "two":
            write(f"checkout/own_package/{name}.py", value)
        code._sources_of_large_package.cache_clear(), code._digest_of_package.cache_clear()
        digests.append(code.code_of_job(["own_module"]))
    code._sources_of_large_package.cache_clear()
    assert code.edited(*digests) == ["own_package"]

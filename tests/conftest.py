import gc
import logging.config
import os
import sys
import zlib
from pathlib import Path

import absl.logging  # noqa: F401 (before any test: see closed_log_handlers)
import datasets
import pytest
import torch
import yaml
from filelock import FileLock
from huggingface_hub import hf_hub_download
from hypothesis import HealthCheck, settings

from seqlab.cli import main, report, study
from seqlab.task_runs import writers
from tests.families import skip_if_left_out
from tests.helpers import records
from tests.speed import speed_up

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parents[1]
SMALL = ["seed=0", "data.train_size=64", "data.eval_size=10", "trainer.max_epochs=1"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"hub_model", "real_data"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    speed_up()


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keep the tests out of the user's data cache, wandb account and SLURM job."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", home / "datasets")
        patch.setenv("HF_DATASETS_CACHE", str(home / "datasets"))
        for name in [name for name in os.environ if name.startswith(("WANDB_", "SLURM_"))]:
            patch.delenv(name)
        for name in "NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR":
            patch.setenv(name, str(home / name))
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def closed_log_handlers():
    """Hydra closes all handlers. Under capsys, absl's would then close pytest's own stderr."""
    logging.config.dictConfig({"version": 1, "disable_existing_loggers": False})
    # An earlier test's log file, whose folder has been deleted.
    for handler in [x for x in logging.root.handlers if type(x) is logging.FileHandler]:
        logging.root.removeHandler(handler)


@pytest.fixture(autouse=True)
def freed_hub_models(request):
    """A Trainer is full of cycles, so its model and optimizer would outlive the test."""
    yield
    if "hub_model" in request.fixturenames:
        gc.collect()


@pytest.fixture(autouse=True)
def quick_pictures(request, monkeypatch):
    """They take a third of a short run, so only some tests draw them. A failure is an error."""

    def fail(message):
        raise AssertionError(message)

    monkeypatch.setattr(writers.log, "exception", fail)
    if "pictures" not in request.fixturenames:
        monkeypatch.setattr(writers.PredictionWriter, "_draw", lambda writer, task: None)


@pytest.fixture
def pictures():
    """Has the runs of a test write their pictures."""


@pytest.fixture(scope="session")
def real_data():
    """The folder of one real data set. SEQLAB_DATA names the folder that holds them all."""
    root = Path(os.environ.get("SEQLAB_DATA", ROOT.parent / "shared" / "data"))

    def find(name):
        if not (root / name).is_dir():
            pytest.skip(f"needs a copy of {name} in {root}; SEQLAB_DATA names another folder")
        return root / name

    return find


@pytest.fixture(scope="session")
def hub_model():
    """A hub model's name, once the hub or its cache has answered for it."""

    def find(name):
        try:
            hf_hub_download(name, "config.json")
        except Exception as error:  # the hub's clients share no base class for their failures
            pytest.skip(f"needs {name} from the Hugging Face hub ({type(error).__name__})")
        return name

    return find


class Commands:
    """Runs the real entry points in this process, which spares each test the imports."""

    def __init__(self, folder):
        self.folder, self.runs = folder, 0

    def __call__(self, command, *arguments):
        skip_if_left_out(arguments)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.folder)
            patch.setenv("HYDRA_FULL_ERROR", "0")
            patch.setattr(sys, "argv", [f"seqlab-{command}", *map(str, arguments)])
            main.run(command)

    def in_new_folder(self, command, *arguments):
        self.runs += 1
        run = self.folder / f"run{self.runs}"
        flags = 2 * (arguments[:1] == ("--config-dir",))  # argparse wants the overrides together
        self(command, *arguments[:flags], f"hydra.run.dir={run}", *arguments[flags:])
        return run

    def train(self, *arguments):
        return self.in_new_folder("train", *arguments)

    def train_briefly(self, *arguments):
        return self.train(*SMALL, *arguments)

    def evaluate(self, *arguments):
        return self.in_new_folder("eval", *arguments)

    def predict(self, texts, *arguments):
        (self.folder / "in.txt").write_text("".join(f"{x}\n" for x in texts), encoding="utf-8")
        self("predict", *arguments, "input=in.txt", "output=out.jsonl")
        return records(self.folder / "out.jsonl")

    def error(self, command, *arguments):
        """The one line with which a command gives up."""
        with pytest.raises(SystemExit) as stop:
            self(command, *arguments)
        message = stop.value.code
        assert message.startswith("Error: ") and "\n" not in message
        return message


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])  # which --config-dir adds to
    return Commands(tmp_path)


@pytest.fixture
def run_report(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        capsys.readouterr()
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["seqlab-report", *map(str, arguments)])
        report.main()
        return capsys.readouterr().out

    return run


@pytest.fixture
def run_study(cli, monkeypatch, capsys):
    """Runs a plan, given as a dict or as a file's bytes, and returns what the command printed."""

    def run(plan, *arguments):
        skip_if_left_out(plan)
        text = plan if isinstance(plan, bytes) else yaml.safe_dump(plan, sort_keys=False).encode()
        (cli.folder / "plan.yaml").write_bytes(text)
        capsys.readouterr()
        monkeypatch.chdir(cli.folder)
        monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
        monkeypatch.setattr(sys, "argv", ["seqlab-study", "plan.yaml", *map(str, arguments)])
        study.main()
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The run of these overrides. The first worker to ask trains it, and no test may change it."""
    top = tmp_path_factory.getbasetemp()
    top = top.parent if "PYTEST_XDIST_WORKER" in os.environ else top

    def run_of(*overrides):
        folder = top / f"trained-{zlib.crc32(repr(overrides).encode())}"
        with FileLock(f"{folder}.lock"):
            if not (folder / "run1" / "metrics.json").exists():
                folder.mkdir(exist_ok=True)
                Commands(folder).train(*overrides)
        return folder / "run1"

    return run_of


@pytest.fixture(scope="session")
def bow_run(trained):
    return trained("experiment=toy_bow", "seed=0")


@pytest.fixture(scope="session")
def lstm_run(trained):
    return trained("experiment=toy_seq2seq", "seed=0")


@pytest.fixture(scope="session")
def bert_run(trained):
    return trained("experiment=toy_bert", "seed=0")

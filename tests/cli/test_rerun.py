"""seqlab-rerun, and Hydra's own --config-path."""

import shutil
import sys

import pytest
import torch

from seqlab.cli import rerun
from tests.conftest import SMALL, Commands
from tests.families import needs
from tests.helpers import best, metrics, status
from tests.study.test_command import EXAMPLE, write_topics

pytestmark = [pytest.mark.slow, needs("bow")]

FILES = "model=bow", "data=files", "data.train=train.csv", "data.test=test.csv"


@pytest.fixture
def run_again(monkeypatch, capsys, cli):
    """Returns the exit code, and what the command has printed."""

    def run(folder, *arguments):
        capsys.readouterr()
        monkeypatch.chdir(folder)
        monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
        monkeypatch.setattr(sys, "argv", ["seqlab-rerun", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            rerun.main()
        return stop.value.code, capsys.readouterr().out

    threads = torch.get_num_threads()
    yield run
    torch.set_num_threads(threads)


@pytest.fixture
def clone(tmp_path):
    """Another folder with the data and with a run that drew its own seed. The first is gone."""
    (first := tmp_path / "first").mkdir()
    write_topics(first / "train.csv", 40)
    write_topics(first / "test.csv", 20, 200)
    Commands(first).train(*FILES, "trainer.max_epochs=2")
    return shutil.move(first, tmp_path / "clone")


def test_a_rerun_in_another_clone_has_the_same_predictions(clone, run_again):
    before = {path: path.read_bytes() for path in (clone / "run1").rglob("*") if path.is_file()}
    code, shown = run_again(clone, "run1", "hydra.run.dir=again")
    assert code == 0 and "The scores and the predictions are the same" in shown
    assert "What differs" not in shown
    assert (clone / "again/predictions.jsonl").read_bytes() == before[
        clone / "run1/predictions.jsonl"
    ]
    assert all(path.read_bytes() == content for path, content in before.items())
    assert "needs a new folder" in run_again(clone, "run1", "hydra.run.dir=again")[0]


def test_a_change_to_the_data_is_named(clone, run_again):
    write_topics(clone / "train.csv", 50)
    code, shown = run_again(clone, "run1")
    assert code == 1 and "The scores differ" in shown
    assert "The data's train split: it had 36 rows, and now has 45." in shown
    assert "test split" not in shown.partition("What differs")[2]


def test_a_change_to_a_plain_modules_code_is_named(cli, run_again):
    own = shutil.copytree(EXAMPLE[1], cli.folder / "own")
    (own / "stripes.py").rename(source := own / "edited_stripes.py")
    for config in own.rglob("*.yaml"):
        config.write_text(config.read_text().replace(" stripes.", " edited_stripes."))
    run = cli.train("--config-dir", own, "model=stripe_net", "data=stripes", "trainer.max_epochs=1")
    assert run_again(cli.folder, run, "--config-dir", own)[0] == 0

    source.write_text(source.read_text().replace("nn.ReLU()", "nn.Tanh()"))
    del sys.modules["edited_stripes"]
    code, shown = run_again(cli.folder, run, "--config-dir", own)
    assert code == 1 and "The code of edited_stripes" in shown


def test_a_fine_tuned_run_is_repeated(cli, run_again, bow_run):
    run = cli.train_briefly("experiment=toy_bow", f"init_from={best(bow_run)}", "data.seed=3")
    assert run_again(cli.folder, run)[0] == 0


def test_a_strangers_config_cannot_name_code_to_run(clone, run_again):
    config = clone / "run1/config.yaml"
    harm = "callbacks:\n  x: {_target_: os.mkdir, path: harm}\n"
    config.write_text(config.read_text().replace("callbacks:\n", harm, 1))
    assert "trust_checkpoint=true" in run_again(clone, "run1")[0]
    assert not (clone / "harm").exists()


def test_a_folder_without_a_run_is_refused(cli, run_again):
    assert "There is no run in" in run_again(cli.folder, ".")[0]


def test_config_path_follows_the_named_folder(cli):
    run = cli.train("model=bow", *SMALL)
    before = status(run)
    cli("train", "--config-path", run, "--config-name", "config", "hydra.run.dir=other")
    assert metrics(cli.folder / "other") == metrics(run) and status(run) == before
    assert best(cli.folder / "other").exists()

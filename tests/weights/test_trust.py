"""Checkpoints that were tampered with, as one from elsewhere might be."""

from contextlib import suppress

import pytest
import torch
import yaml

from seqlab.cli.composing.config_folders import CONFIGS
from seqlab.weights.own_files import OwnFiles
from tests.conftest import SMALL
from tests.helpers import last, metrics, slow_but_the_first, stored

TOUCH = {"_target_": f"{__name__}.touch", "path": "touched"}


def touch(path):
    with open(path, "w"):  # noqa: PTH123
        return None


def tampered(cli, run, changes):
    checkpoint = stored(run, "last")
    for key, value in changes.items():
        *parents, name = key.split("/")
        node = checkpoint["seqlab"]
        for parent in parents:
            node = node.setdefault(parent, {})
        node[name] = value
    torch.save(checkpoint, cli.folder / "theirs.ckpt")
    (cli.folder / "in.txt").write_text("a text\n")
    return "ckpt_path=theirs.ckpt"


COMMANDS = {
    "train": [],
    "eval": [],
    "predict": ["input=in.txt", "output=out.jsonl"],
    "export": ["output=folder"],
}


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "change",
    [
        {"architecture/hidden_sizes": [TOUCH]},
        {"config/search": TOUCH},
        {"config/task/predictor/_target_": "os.system"},
        {"architecture/_target_": "seqlab.models.bow.torch.load"},
        {"architecture/_target_": "seqlab.data.cache.FileLock"},
        {"architecture/_target_": "seqlab.outputs.files.write_text"},
        {"config/task/metrics": [{"_target_": "torchmetrics.text.BERTScore"}]},
        {"config/search": {"_target_": "torch.optim.optimizer.torch.load"}},
        {"architecture/config/_attn_implementation": "someone/kernel"},
        {
            "architecture/x": {
                "_target_": "seqlab.training.loggers.Csv",
                "save_dir": "${output_dir}",
            }
        },
    ],
)
def test_code_outside_the_list_is_refused(cli, bow_run, command, change):
    message = cli.error(command, tampered(cli, bow_run, change), *COMMANDS[command])
    assert "trust_checkpoint=true" in message and not (cli.folder / "touched").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"config/callbacks/x": TOUCH, "config/trust_checkpoint": True},
        {"config/trainer/plugins": [TOUCH]},
        {"config/callbacks/last_checkpoint/dirpath": "elsewhere"},
        {"config/logger/csv/name": "../.."},
        {"config/logger/wandb/settings": {"base_url": "elsewhere"}},
        {"config/data/path": "/proc/self"},
    ],
)
def test_a_resume_checks_all_that_it_builds(cli, bow_run, change):
    assert "trust_checkpoint=true" in cli.error("train", tampered(cli, bow_run, change))
    assert not (cli.folder / "touched").exists()


def test_init_from_is_checked_too(cli, bow_run):
    tampered(cli, bow_run, {"architecture/hidden_sizes": [TOUCH]})
    assert "trust_checkpoint=true" in cli.error("train", "model=bow", "init_from=theirs.ckpt")


@pytest.mark.slow
def test_trust_lets_it_run_and_scoring_needs_none_for_what_it_does_not_build(cli, bow_run):
    path = tampered(cli, bow_run, {"config/loss_scale/unused": 1, "config/trainer/profiler": TOUCH})
    assert metrics(cli.evaluate(path)) and not (cli.folder / "touched").exists()
    run = cli.train(path, "trust_checkpoint=true")
    assert (cli.folder / "touched").exists()
    assert "trust_checkpoint=true" in cli.error("train", f"ckpt_path={last(run)}")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "eval"])
@pytest.mark.parametrize(
    "text", ["${oc.env:PRIVATE}", "\\${oc.env:PRIVATE}", "\\\\${oc.env:PRIVATE}"]
)
def test_the_environment_is_not_read(cli, bow_run, monkeypatch, command, text):
    monkeypatch.setenv("PRIVATE", "private-value")
    changes = {
        "config/note": text,
        "config/callbacks/validation_log/monitor": text,
        "config/hydra/job/env_set/X": text,
        "config/defaults": [{"trainer": text}],
        "run/links": {"note": "oc.env:PRIVATE"},
        "run/choices": [f"model={text}"],
    }
    run = cli.in_new_folder(command, tampered(cli, bow_run, changes))
    assert yaml.safe_load((run / "config.yaml").read_text())["note"] == text
    assert not [
        x
        for x in run.rglob("*.*")
        if x.is_file() and b"private-value" in x.read_bytes() and x.suffix != ".diff"
    ]


@pytest.mark.slow
def test_a_link_cannot_turn_the_files_name_into_a_class(cli, bow_run):
    key = "callbacks.validation_log._target_"
    name = "seqlab.training.callbacks.ValidationLog"
    path = tampered(cli, bow_run, {"config/ckpt_path": name, "run/links": {key: "ckpt_path"}})
    config = yaml.safe_load((cli.train(path) / "config.yaml").read_text())
    assert config["callbacks"]["validation_log"]["_target_"] == name


@pytest.mark.slow
def test_a_bow_class_named_on_the_command_line_loads_with_the_same_config_dir(cli):
    (cli.folder / "my").mkdir()
    model = "from seqlab.models.bow import BagOfWords\n\nclass Mine(BagOfWords): ...\n"
    (cli.folder / "my" / "typed_model.py").write_text(model)
    (cli.folder / "my" / "script.py").write_text("open('touched', 'w')\ndef run(): ...\n")
    own = "--config-dir", "my"
    run = cli.train(*own, *SMALL, "model=bow", "model._target_=typed_model.Mine")
    assert cli.predict(["rain"], *own, f"ckpt_path={last(run)}")
    assert metrics(cli.train(*own, f"ckpt_path={last(run)}")) == metrics(run)
    assert "--config-dir" in cli.error("eval", f"ckpt_path={last(run)}")

    for name in "script.run", "script.Missing", "typed_model.BagOfWords":
        path = tampered(cli, run, {"architecture/_target_": name})
        assert "trust_checkpoint=true" in cli.error("eval", *own, path)
    assert not (cli.folder / "touched").exists()


def importable_module(cli, monkeypatch):
    """The name of a class whose module leaves the file `touched` when it is imported."""
    name = f"foreign_{cli.folder.name}"
    (cli.folder / "site").mkdir()
    (cli.folder / "site" / f"{name}.py").write_text("open('touched', 'w').close()\nclass X: ...\n")
    monkeypatch.syspath_prepend(cli.folder / "site")
    return f"{name}.X"


@pytest.mark.slow
@pytest.mark.parametrize("command", [*COMMANDS, "init_from"])
@pytest.mark.parametrize("section", ["model", "task", "data", "tokenizer", "optimizer"])
def test_no_command_imports_a_module_that_a_checkpoint_names(
    cli, bow_run, monkeypatch, command, section
):
    name = importable_module(cli, monkeypatch)
    path = tampered(cli, bow_run, {f"config/{section}/_target_": name})
    start = "train", *SMALL, "model=bow", "init_from=theirs.ckpt"
    with suppress(SystemExit):  # a command that does not build this section may well succeed
        cli(*start) if command == "init_from" else cli(command, path, *COMMANDS[command])
    assert not (cli.folder / "touched").exists()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "eval"])
def test_the_cache_folder_comes_from_local_settings_alone(cli, bow_run, command):
    path = tampered(cli, bow_run, {"config/data/cache_dir": str(cli.folder / "theirs")})
    assert metrics(cli.in_new_folder(command, path)) and not (cli.folder / "theirs").exists()
    cli.in_new_folder(command, path, "data.cache_dir=mine")
    assert list((cli.folder / "mine").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("key", ["filename", "dirpath"])
@pytest.mark.parametrize("place", ["/{}/theirs", "../theirs", "~/theirs"])
def test_a_callback_cannot_write_outside_the_runs_folder(cli, bow_run, key, place):
    change = {f"config/callbacks/best_checkpoint/{key}": place.format(cli.folder)}
    assert "outside the run's folder" in cli.error("train", tampered(cli, bow_run, change))


@pytest.mark.parametrize(
    "case",
    slow_but_the_first(
        [
            ("downloads/theirs", "config.yaml"),
            ("data/theirs", "notes.yaml"),
            ("data/theirs", "../theirs/.hydra/config.yaml"),
            ("downloads/theirs", "../beside.yaml"),
            (".", "config.yaml"),
        ]
    ),
)
def test_a_strangers_folder_below_the_config_dir_is_none_of_the_users_own(cli, bow_run, case):
    place, file = case
    tampered(cli, bow_run, {"config/adapter": TOUCH})
    (folder := cli.folder / "mine" / place / "checkpoints").mkdir(parents=True)
    path = f"ckpt_path={(cli.folder / 'theirs.ckpt').rename(folder / 'best.ckpt')}"
    (folder.parent / file).resolve().parent.mkdir(exist_ok=True)
    (folder.parent / file).write_text(yaml.safe_dump({"adapter": TOUCH}))
    flags = "--config-dir", "mine", path, *COMMANDS["predict"]
    assert "trust_checkpoint=true" in cli.error("predict", *flags)
    assert not (cli.folder / "touched").exists()


@pytest.mark.slow
@pytest.mark.parametrize("place", ["mine/theirs", "theirs"])
def test_a_class_that_came_with_a_strangers_run_is_not_imported(cli, bow_run, place):
    tampered(cli, bow_run, {"architecture/_target_": "theirs.harm.Model"})
    (cli.folder / "mine").mkdir()
    (folder := cli.folder / place).mkdir()
    (folder / "harm.py").write_text("open('touched', 'w').close()\nclass Model: ...\n")
    path = f"ckpt_path={(cli.folder / 'theirs.ckpt').rename(folder / 'model.ckpt')}"
    assert "trust_checkpoint=true" in cli.error("eval", "--config-dir", "mine", path)
    assert not (cli.folder / "touched").exists()


def test_a_group_of_the_users_own_counts_if_their_configs_name_it(tmp_path):
    files = {
        "model/net.yaml": "defaults:\n  - /layer: wide\n",
        "layer/wide.yaml": "",
        "other/x.yaml": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    own = OwnFiles([CONFIGS, tmp_path], tmp_path / "best.ckpt")
    for overrides, stems in ([], {"net", "wide"}), (["+other=x"], {"net", "wide", "x"}):
        assert {x.stem for x in own.configs(overrides) if tmp_path in x.parents} == stems

import json
import sys

import pytest
import yaml
from jsonschema import Draft7Validator

from seqlab.cli import schemas
from seqlab.cli.composing.config_folders import CONFIGS

MISTAKES = [
    {"monitr": "val/loss"},
    {"seed": "one"},
    {"test": 0},
    {"trainer": {"max_epoch": 3}},
    {"trainer": {"max_epochs": "three"}},
    {"trainer": {"precision": "8-mixed"}},
    {"data": {"batchsize": 3}},
    {"data": {"batch_size": 1.5}},
    {"model": {"embedding_sise": 3}},
    {"task": {"label_smothing": 0.1}},
    {"task": {"label_smoothing": 2}},
    {"optimizer": {"beta": [0.9, 0.9]}},
    {"optimizer": {"lr": "high"}},
    {"callbacks": {"best_checkpoint": {"weight_only": True}}},
    {"defaults": [{"override /model": "gone"}]},
]


def run_in(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "argv", ["schemas"])
    monkeypatch.setattr(sys, "path", sys.path[:])
    schemas.main()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.slow
def test_every_shipped_config_is_valid_and_its_mistakes_are_not():
    found, faults = schemas.make_schemas(CONFIGS, [CONFIGS])
    names = {x.relative_to(CONFIGS).with_suffix("").as_posix() for x in CONFIGS.rglob("*.yaml")}
    # The first is wandb's file, not Hydra's, and the second has no setting.
    assert not faults and names - {*found} == {"wandb_sweep", "train_module"}
    for name, schema in found.items():
        Draft7Validator.check_schema(schema)
        config = yaml.safe_load((CONFIGS / f"{name}.yaml").read_bytes()) or {}
        Draft7Validator(schema).validate(config)
        if name == "task/from_checkpoint":  # whose class, and so its keys, only a checkpoint knows
            continue
        if name.startswith(("model/", "task/", "experiment/", "trainer/", "tokenizer/")):
            assert not Draft7Validator(schema).is_valid(config | {"misspelt": 1}), name
        if name.startswith("experiment/"):
            assert not [x for x in MISTAKES if Draft7Validator(schema).is_valid(x)], name


def test_a_users_class_gives_completion_defaults_and_errors(tmp_path, monkeypatch):
    source = "def make(width: int = 8, name: str | None = None): ..."
    write(tmp_path / "configs/schema_model.py", source)
    model = "_target_: schema_model.make\nwidth: 4 # of each layer\nwidht: 5\n"
    write(tmp_path / "configs/model/mine.yaml", model)
    write(tmp_path / ".vscode/settings.json", '{"a": 1, "yaml.schemas": {"b.json": "b.yaml"}}')
    run_in(tmp_path, monkeypatch)

    settings = json.loads((tmp_path / ".vscode/settings.json").read_text())
    ours = {"./.schemas/model/mine.json": "configs/model/mine.yaml"}
    assert settings == {"a": 1, "yaml.schemas": {"b.json": "b.yaml"} | ours}
    schema = json.loads((tmp_path / ".schemas/model/mine.json").read_text())
    width = schema["properties"]["width"]
    assert (width["default"], width["description"]) == (8, "of each layer")
    valid = Draft7Validator(schema).is_valid
    assert valid({"width": 3, "name": None}) and valid({"width": "${data.batch_size}"})
    assert not valid({"width": "3"}) and not valid(yaml.safe_load(model))


@pytest.mark.slow
def test_a_broken_config_is_named_and_the_rest_are_written(tmp_path, monkeypatch):
    write(tmp_path / "configs/model/broken.yaml", "_target_: no_such.Model")
    write(tmp_path / "configs/search/mine.yaml", "num_beams: 2")
    with pytest.raises(SystemExit, match=r"model/broken\.yaml has no schema.*no_such\.Model"):
        run_in(tmp_path, monkeypatch)
    assert (tmp_path / ".schemas/search/mine.json").exists()


@pytest.mark.slow
def test_settings_with_comments_are_left_alone(tmp_path, monkeypatch):
    write(tmp_path / "configs/search/mine.yaml", "num_beams: 2")
    write(tmp_path / ".vscode/settings.json", "// mine\n{}")
    with pytest.raises(SystemExit, match=r"schemas\.json"):
        run_in(tmp_path, monkeypatch)
    assert (tmp_path / ".vscode/settings.json").read_text() == "// mine\n{}"

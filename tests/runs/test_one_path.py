"""The core runs a plain module without the text layer, and each setting has its rules."""

import re
import subprocess
import sys

import pytest
import yaml

from scripts.size import LAYERS
from seqlab.cli.composing.config_folders import CONFIGS
from seqlab.settings import rules
from tests.conftest import ROOT

TRAIN_AND_SCORE = """
import sys
from seqlab.cli import main
flags = "--config-dir", sys.argv[1]
sys.argv[1:] = *flags, "model=stripe_net", "data=stripes", "debug=limit", "hydra.run.dir=run"
main.train()
sys.argv[1:] = *flags, "ckpt_path=run/checkpoints/best.ckpt"
main.evaluate()
print("loaded:", *sys.modules)
"""
CHOOSE_FILES_ONLY = "experiment", "hparams_search", "debug", "hydra", "project", "local"


@pytest.mark.slow
def test_a_plain_module_trains_and_scores_without_the_text_layer(tmp_path):
    command = [sys.executable, "-c", TRAIN_AND_SCORE, ROOT / "examples/lightning"]
    loaded = subprocess.check_output(command, cwd=tmp_path, text=True).split("loaded:")[1].split()
    above = {f"seqlab.{name}" for name in (*LAYERS["text layer"], *LAYERS["research code"])}
    assert "seqlab.runs.evaluate" in loaded
    assert not {*loaded} & {"datasets", *above}


def test_the_core_never_asks_which_kind_of_run_it_has():
    asks = re.compile(
        r""""task"( in (config|given)|\]|\))|task\._target_|isinstance\([^)]*(Builder|Task)"""
    )
    for package in "runs", "training":
        for path in (ROOT / "src/seqlab" / package).glob("*.py"):
            assert not asks.search(path.read_text()), path
    assert asks.search((ROOT / "src/seqlab/cli/main.py").read_text())


def test_each_setting_of_train_yaml_is_fixed_or_free_at_a_resume():
    content = yaml.safe_load((CONFIGS / "train.yaml").read_bytes())
    entries = [entry for entry in content.pop("defaults") if isinstance(entry, dict)]
    groups = {name.removeprefix("optional ") for entry in entries for name in entry}
    brought_by_a_model = {"task", "data", "tokenizer"}
    keys = {*content, *groups, *brought_by_a_model} - {*CHOOSE_FILES_ONLY}
    assert keys == rules.TRAIN.keys()
    assert {rule.at_resume for rule in rules.TRAIN.values()} == {"fixed", "free"}

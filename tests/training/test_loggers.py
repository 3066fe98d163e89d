import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import wandb
import yaml
from matplotlib.figure import Figure
from matplotlib.image import imread

from seqlab.cli.composing.config_folders import CONFIGS
from seqlab.models.lstm import LSTMSeq2Seq
from seqlab.tasks.classification import task as classification
from seqlab.training import loggers
from tests.conftest import SMALL
from tests.helpers import last, metrics, records, status, write_rows
from tests.wandb_files import read_runs

WANDB = "logger=wandb", "trainer.log_every_n_steps=1"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "picture"),
    [
        (["model=bow"], "confusion"),
        (["model=lstm", "search.max_length=4", "test=false"], "attention"),
    ],
)
def test_wandb_gets_the_config_the_scores_the_samples_and_the_picture(
    cli, pictures, recipe, picture
):
    (cli.folder / "run1").mkdir()
    Figure().savefig(cli.folder / "run1" / "private.png")
    folder = cli.train_briefly(*recipe, *WANDB)
    (run,) = read_runs(folder)
    assert len(list(run["folder"].rglob("*.png"))) == 1  # not the user's own
    assert (run["id"], run["exit_code"]) == (status(folder)["id"], 0)
    assert run["config"]["optimizer"]["lr"] > 0
    assert run["config"]["callbacks"]["best_checkpoint"]["dirpath"] == f"{folder}/checkpoints"
    first = run["history"][0]
    assert all(first[f"train/{x}"] > 0 for x in ("loss", "lr", "grad_norm", "tokens_per_second"))
    assert {name: run["summary"][name] for name in metrics(folder)} == metrics(folder)

    media = run["history"][-1]
    table = json.loads((run["folder"] / "files" / media["samples.path"]).read_text())
    assert table["columns"] == ["text", "reference", "prediction"] and len(table["data"]) == 10
    logged = imread(run["folder"] / "files" / media[f"{picture}.path"])
    assert (logged == imread(folder / f"{picture}.png")).all()


@pytest.mark.slow
def test_a_resume_keeps_the_run_id_and_goes_on_counting(cli):
    first = cli.train_briefly("model=bow", *WANDB)
    second = cli.train(f"ckpt_path={last(first)}", "trainer.max_epochs=2")
    (one,), (other,) = read_runs(first), read_runs(second)
    assert one["id"] == other["id"]
    assert other["resume"]  # or `wandb sync` would start the second piece at wandb's step 0
    assert [x["trainer/global_step"] for x in other["history"] if "train/loss" in x] == [2, 3]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("override", "cause"),
    [("logger.wandb.offline=false", "wandb login"), (f"tags=[{'x' * 65}]", "64 characters")],
)
def test_a_bad_wandb_setting_is_refused_before_training(cli, override, cause):
    assert cause in cli.error("train", *SMALL, "model=bow", *WANDB, override)


@pytest.mark.slow
@pytest.mark.parametrize("online", [False, True])
def test_checkpoints_become_artifacts_when_online(cli, monkeypatch, online):
    """The run stays offline underneath; only the logger believes in a login."""
    init, uploaded = wandb.init, []
    monkeypatch.setattr(loggers, "is_offline", lambda wanted: not online)
    monkeypatch.setattr(wandb, "init", lambda **x: init(**x | {"mode": "offline", "resume": None}))
    monkeypatch.setattr(wandb.Run, "log_artifact", lambda _, path, **x: uploaded.append(path))
    (cli.folder / "run1/checkpoints").mkdir(parents=True)
    (cli.folder / "run1/checkpoints/private.ckpt").write_text("mine")
    run = cli.train_briefly("model=bow", *WANDB, "logger.wandb.log_model=true")
    expected = [f"{run}/checkpoints/{name}.ckpt" for name in ("best", "last")]
    assert [x for x in uploaded if isinstance(x, str)] == expected * online


@pytest.mark.slow
def test_the_command_of_the_wandb_sweep_runs(cli):
    """As an agent runs it, but offline."""
    sweep = yaml.safe_load((CONFIGS / "wandb_sweep.yaml").read_text())
    drawn = [f"{key}={x.get('max') or x['values'][-1]}" for key, x in sweep["parameters"].items()]
    fixed = [x for x in sweep["command"][1:-1] if "offline" not in x]
    command = [Path(sys.executable).with_name(sweep["program"]), *fixed, *drawn, *SMALL]
    environment = os.environ | {"WANDB_RUN_ID": "fromagent"}
    subprocess.run([*command, "hydra.run.dir=run"], cwd=cli.folder, env=environment, check=True)
    (run,) = read_runs(cli.folder / "run")
    assert run["id"] == "fromagent" and sweep["metric"]["name"] in run["summary"]


def test_the_confusion_matrix_counts_the_predictions(cli, monkeypatch, pictures):
    drawn, heatmap = [], classification.heatmap
    monkeypatch.setattr(classification, "heatmap", lambda *x: drawn.append(x) or heatmap(*x))
    run = cli.train_briefly("model=bow", "optimizer.lr=1e-6")
    matrix, labels, *_ = drawn[-1]
    pairs = [(x["reference"], x["prediction"]) for x in records(run / "predictions.jsonl")]
    assert matrix.tolist() == [[pairs.count((a, b)) for b in labels] for a in labels]
    assert matrix.trace() < len(pairs)


@pytest.mark.parametrize("variant", ["attention", "fused"])
def test_attention_has_a_row_of_weights_for_each_target(variant):
    model = LSTMSeq2Seq(10, 1, variant=variant, width=8).eval()
    weights = model.attention(torch.tensor([2, 3, 4, 1]), torch.tensor([0, 5, 6]))
    assert weights.shape == (3, 4) and torch.allclose(weights.sum(dim=1), torch.ones(3))


@pytest.mark.slow
def test_a_table_takes_references_that_are_texts_in_some_rows_and_lists_in_others(cli):
    rows = [{"text": "a b", "target": "b a"}, {"text": "c d", "target": ["d c", "d"]}]
    file = write_rows(cli.folder / "rows.jsonl", rows * 3)
    flags = "data=files", f"data.train={file}", f"data.test={file}", "search.max_length=3"
    (run,) = read_runs(cli.train("model=lstm", *flags, "trainer.max_epochs=1", *WANDB))
    table = json.loads((run["folder"] / "files" / run["history"][-1]["samples.path"]).read_text())
    assert [row[1] for row in table["data"][:2]] == ["b a", '["d c", "d"]']

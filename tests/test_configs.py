"""Every YAML is found here by itself, so a new one is tested from the day that it is added."""

import shutil

import pytest
import yaml
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from seqlab.cli.composing.config_folders import CONFIGS
from seqlab.settings.instantiate import locate
from tests.families import needs
from tests.helpers import (
    best,
    conversation,
    metrics,
    records,
    stored,
    write_beir,
    write_rows,
    write_splits,
)

OWN_LAYOUTS = "rajpurkar/squad", "allenai/ai2_arc"
PARTS = {"base", "from_checkpoint"}  # of other configs; not for use alone


def options(*groups):
    paths = (path for group in groups for path in sorted((CONFIGS / group).glob("*.yaml")))
    return [f"{path.parent.name}={path.stem}" for path in paths if path.stem not in PARTS]


def composed(*overrides):
    with initialize_config_dir(str(CONFIGS), version_base="1.3"):
        config = compose("train", [*overrides, "output_dir=out"])
    return OmegaConf.to_container(config, resolve=True)


def targets(node):
    if isinstance(node, dict):
        yield from [node] if "_target_" in node else []
        for value in node.values():
            yield from targets(value)


def rows_of_their_own(folder, data):
    """One table with the columns of every family whose rows are more than a text and a label."""
    if "Beir" in data["_target_"]:
        data_flags = write_beir(folder / "beir", "1 cat 1\n2 dog 1\n")
        shutil.copy(folder / "beir/qrels/test.tsv", folder / "beir/qrels/train.tsv")
        return [*data_flags]
    row = {
        "prompt": "Rome?",
        "chosen": "Yes.",
        "rejected": "No.",
        "messages": conversation("a", "b"),
    }
    row |= {"question": "Where?", "context": "In Rome.", "answers": ["Rome"]}
    row |= {"choices": ["Rome", "Oslo"], "answerKey": "A"}
    rows = {name: [cell] * 2 for name, cell in row.items()}
    path = write_splits(folder / "data", train=rows, validation=rows, test=rows)
    if "train" in data:
        return [f"data.{split}={path}/{split}.parquet" for split in ("train", "test")]
    return [f"data.path={path}"]


def small_data(folder, data):
    """Overrides that shrink synthetic data, or stand in for a hub's."""
    if data.get("format") == "conll":
        (folder / "a.conll").write_text("".join(f"Paris B-LOC\n{i} O\n\n" for i in range(20)))
        return ["data.train=a.conll", "data.test=a.conll"]
    if "train" in data or data.get("name") in OWN_LAYOUTS or "Beir" in data["_target_"]:
        return rows_of_their_own(folder, data)
    if "path" not in data:
        return ["data.train_size=40", "data.eval_size=4"]
    rows = {data["text_column"]: [f"Text number {i}. It is short." for i in range(20)]}
    rows |= {data["label_column"]: [0, 1] * 10} if data["label_column"] else {}
    rows |= {data["target_column"]: ["Target 1."] * 20} if data["target_column"] else {}
    path = write_splits(folder / "data", train=rows, test=rows)
    return [f"data.path={path}", *(["data.train_rows=10"] if data.get("train_rows") else [])]


@pytest.mark.slow
@pytest.mark.parametrize("option", options("data", "trainer", "loss_scale", "hparams_search"))
def test_composes_and_names_real_targets(option):
    found = list(targets(composed(option)))
    assert found and all(callable(locate(node, option)) for node in found)


# test_toys.py has the toy experiments.
@pytest.mark.parametrize("option", [x for x in options("model", "experiment") if "=toy_" not in x])
def test_each_model_and_experiment_trains_scores_and_predicts(cli, hub_model, pictures, option):
    config = composed(option)
    if config["init_from"]:
        hub_model(config["init_from"])
    brief = ["trainer.max_steps=2", "seed=0"]
    if "search" in config:
        brief += [f"search.{x}" for x in ("min_length=0", "max_length=4", "max_new_tokens=3")]
    run = cli.train(option, *small_data(cli.folder, config["data"]), *brief)
    if config["trainer"]["max_epochs"] == 0:  # it only scores the test split
        assert 0 <= metrics(run)["test/reward"] <= 1
    else:
        assert metrics(run)["test/loss"] > 0 and config["monitor"] in metrics(run)

    tested = records(run / "predictions.jsonl")[0]
    inputs = stored(run)["seqlab"]["task_inputs"]
    write_rows(
        cli.folder / "in.jsonl", [dict(zip(inputs, tested["text"].split("\t"), strict=True))]
    )
    cli("predict", f"ckpt_path={best(run)}", "input=in.jsonl", "output=out.jsonl")
    (answer,) = records(cli.folder / "out.jsonl")
    if "passage" in tested:  # without a corpus, a query is embedded
        assert sum(x * x for x in answer["prediction"]) == pytest.approx(1)
    elif "masks" in answer:  # scoring also reads segments, and predicts tokens that are not hidden
        assert len(answer["masks"]) == tested["text"].count("[MASK]")
    elif isinstance(answer["prediction"], float):
        assert answer["prediction"] == pytest.approx(tested["prediction"], abs=1e-5)
    elif "prediction" in tested:  # a document is scored, and not continued
        assert answer["prediction"] == tested["prediction"]


@pytest.mark.parametrize(
    "option", options("optimizer", "schedule", "tokenizer", "logger", "callbacks", "debug")
)
def test_each_option_of_the_other_groups_trains(cli, hub_model, option):
    if name := composed(option)["tokenizer"].get("name"):
        hub_model(name)
    flags = "data.train_size=128", "data.eval_size=10", "seed=0", "test=true", "test_before=true"
    flags += ("trainer.max_epochs=2",)
    run = cli.train("model=bow", option, *flags)
    assert 0 < metrics(run)["test/loss"] < metrics(run)["before/loss"]  # equal if it never steps
    assert yaml.safe_load((run / "config.yaml").read_text())["seed"] == 0
    assert not [path for path in run.rglob("*") if "=" in path.name]


@needs("bow")
def test_a_model_brings_its_own_task_and_no_experiment_leaks_in():
    config = composed("model=bow")
    assert config["task"]["_target_"].endswith("Classification")
    assert config["tags"] == [] and config["monitor"] == "val/loss"

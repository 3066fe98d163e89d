"""The folders of examples/, with the commands that its README gives for them."""

import csv
import re
import shlex
import shutil
import signal

import pytest
import torch
from torch.testing import assert_close

import seqlab
from seqlab.data.tokenizers import Words
from seqlab.errors import InputError
from tests.conftest import ROOT, SMALL
from tests.helpers import (
    DDP,
    ONE_STEP,
    assert_same_gradients,
    assert_same_run,
    best,
    gradients,
    last,
    logged,
    metrics,
    records,
    stored,
)
from tests.processes import Killer, launch

EXAMPLES = ROOT / "examples"
PAGE = (EXAMPLES / "README.md").read_text()


def example(name, *overrides):
    return "--config-dir", EXAMPLES / name, *overrides


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


IDEAS = sorted(
    {x.name for x in EXAMPLES.glob("*/")} - {"lightning", "decoder", "dataset"}
)  # which have their own pages


def test_the_list_of_examples_links_to_each_file():
    linked = set(re.findall(r"\]\((\w\S+?)\)", PAGE))
    files = [
        x for name in IDEAS for x in (EXAMPLES / name).rglob("*") if x.suffix in (".py", ".yaml")
    ]
    assert linked == {x.relative_to(EXAMPLES).as_posix() for x in files}


@pytest.mark.parametrize("folder", IDEAS)
def test_the_commands_of_an_example_run(cli, hub_model, folder):
    shutil.copytree(EXAMPLES, cli.folder / "examples")
    lines = re.findall(r"^seqlab-(\w+) (.*)", PAGE.replace("\\\n", ""), re.MULTILINE)
    for command, arguments in (x for x in lines if f"examples/{folder} " in x[1]):
        for name in re.findall(r"init_from=(\S+)", arguments):
            hub_model(name)
        brief = [
            "trainer.max_steps=2",
            "trainer.limit_val_batches=1",
            "trainer.limit_test_batches=1",
        ]
        cli(command, *shlex.split(arguments), *brief * (command == "train"))
    assert list(cli.folder.glob("logs/**/metrics.json"))


@pytest.mark.slow
def test_rdrop_at_zero_is_the_plain_bert_and_its_weight_scales_the_kl_term(cli):
    common = *ONE_STEP, "data.train_size=26", "data.eval_size=4", "trainer.log_every_n_steps=1"
    still = "model.dropout=0", "model.attention_dropout=0", "task.label_smoothing=0.1"
    recipe = example("rdrop", "experiment=rdrop", *common)
    plain = cli.train("model=bert_classifier", *common, *still)
    assert_same_gradients(cli.train(*recipe, *still, "task.kl_weight=0"), plain)

    runs = [cli.train(*recipe, f"task.kl_weight={x}") for x in (0, 50, 100)]
    none, half, whole = (torch.cat([x.flatten() for x in gradients(run).values()]) for run in runs)
    assert_close(whole - none, 2 * (half - none), rtol=1e-3, atol=1e-5)
    assert (half - none).norm() > 0.01
    (loss,), (kl,), (ce,) = (logged(runs[1], f"train/{x}") for x in ("loss", "kl", "cross_entropy"))
    assert kl > 0 and loss == pytest.approx(ce + 50 * kl)


@pytest.mark.slow
def test_a_bow_weight_of_two_is_a_repeated_row_and_only_training_needs_it(cli):
    rows = [("good", "pos"), ("bad film", "neg"), ("a good film", "pos"), ("dull", "neg")]
    weighted = [(*row, weight) for row, weight in zip(rows, ["2", "0", "1,0", "1e0"], strict=True)]
    write_csv(cli.folder / "a.csv", [("text", "label", "confidence"), *weighted])
    write_csv(cli.folder / "b.csv", [("text", "label"), *rows])
    recipe = example("weights", "experiment=weighted", *ONE_STEP, "data.validation=b.csv")
    run = cli.train(*recipe, "data.train=a.csv", "data.test=b.csv", "data.batch_size=4")
    vocabulary = stored(run)["seqlab"]["tokenizer"]
    assert '"dull"' in vocabulary and '"2"' not in vocabulary

    # Both runs start from the first, so that they have one vocabulary.
    swapped = [rows[0], rows[0], rows[2], rows[3]]
    write_csv(cli.folder / "c.csv", [("text", "label"), *swapped])
    start = f"init_from={best(run)}", *ONE_STEP, "data.validation=b.csv"
    pieces = "data.batch_size=3", "trainer.accumulate_grad_batches=2"
    by_weight = cli.train(*recipe, *start, *pieces, "data.train=a.csv")
    assert_same_gradients(
        by_weight, cli.train("model=bow", "data=files", *start, "data.train=c.csv")
    )

    loaded = example("weights", f"ckpt_path={best(run)}")
    scored = metrics(cli.evaluate(*loaded, "data.train=b.csv", "split=train"))
    assert scored["train/loss"] == pytest.approx(metrics(run)["test/loss"])
    assert cli.predict(["good"], *loaded)[0]["prediction"] in ("pos", "neg")
    assert "no 'confidence' column" in cli.error("train", *recipe, "data.train=b.csv")
    write_csv(
        cli.folder / "a.csv", [("text", "label", "confidence"), *weighted, ("x", "pos", "high")]
    )
    assert "a.csv, line 6 has 'high' in column" in cli.error("train", *recipe, "data.train=a.csv")


@pytest.mark.slow
def test_a_student_learns_from_its_teacher_alone_and_does_without_it_later(cli, bow_run):
    teacher = shutil.copy(best(bow_run), cli.folder / "teacher.ckpt")
    recipe = example("distillation", "experiment=distilled", f"task.teacher={teacher}", "seed=0")
    recipe += "task.share=1", "data.train_size=800", "schedule=constant"
    run, half = cli.train(*recipe), cli.train(*recipe, "trainer.max_epochs=1")
    assert metrics(run)["test/acc"] > 0.9
    assert all(name.startswith("model.") for name in stored(run)["state_dict"])
    assert best(run).stat().st_size < teacher.stat().st_size / 5
    more = example("distillation", f"ckpt_path={last(half)}", "trainer.max_epochs=2")
    assert_same_run(cli.train(*more), run)

    teacher.unlink()
    loaded = example("distillation", f"ckpt_path={best(run)}")
    assert metrics(cli.evaluate(*loaded))["test/acc"] == metrics(run)["test/acc"]
    assert cli.predict(["rain and fog"], *loaded)[0]["prediction"] == "weather"


def test_a_torchmetrics_metric_picks_the_best_bow(cli):
    flags = *SMALL, "trainer.max_epochs=8", "optimizer.lr=0.001", "schedule=constant"
    run = cli.train(*example("metric", "experiment=calibrated", *flags))
    errors = logged(run, "val/ece")
    assert errors[-1] != metrics(run)["val/ece"] == pytest.approx(min(errors))


@pytest.mark.slow
def test_a_bert_encoder_has_a_lower_rate_and_frozen_embeddings(cli, bert_run):
    flags = f"init_from={best(bert_run)}", "trainer.max_steps=1", "trainer.log_every_n_steps=1"
    run = cli.train(*example("rates", "experiment=two_rates", *SMALL, *flags))
    old, new = stored(bert_run)["state_dict"], stored(run)["state_dict"]
    moved = {name: (new[name] - x).abs().max().item() for name, x in old.items() if name in new}
    # Adam's first step has the size of the rate.
    assert moved["model.blocks.0.up.bias"] == pytest.approx(3e-5, rel=0.01)
    assert moved["model.pooler.bias"] == pytest.approx(1e-3, rel=0.01)
    assert [moved[f"model.{x}.weight"] for x in ("tokens", "segments", "positions")] == [0, 0, 0]
    rates = [logged(run, f"train/lr/{name}")[0] for name in ("default", "encoder")]
    assert rates == pytest.approx([1e-3, 3e-5])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "t5"])
def test_mean_pooling_through_the_adapter_loads_without_the_hub(cli, capsys, kind):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 60}
    theirs = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))
    theirs.save_pretrained(folder := cli.folder / "hub")
    tokenizer = Words().fit([["rain fog goal coach"]])
    tokenizer.save(str(folder / "tokenizer.json"))
    flags = "model=mean_pooling", f"init_from={folder}", "optimizer.lr=0.0", *SMALL
    run = cli.train(*example("pooling", *flags))
    assert "These start afresh: head." in capsys.readouterr().out
    assert stored(run)["seqlab"]["architecture"]["_target_"] == "mean_pooling.MeanPooling"

    shutil.rmtree(folder)
    texts, weights = ["rain fog rain", "goal"], stored(run)["state_dict"]
    encoder = theirs.eval().get_encoder() if kind == "t5" else theirs.eval()
    for text, answer in zip(
        texts, cli.predict(texts, *example("pooling", f"ckpt_path={best(run)}")), strict=True
    ):
        mean = encoder(torch.tensor([tokenizer.encode(text).ids])).last_hidden_state[0].mean(0)
        expected = (weights["model.head.weight"] @ mean + weights["model.head.bias"]).softmax(0)
        assert list(answer["probabilities"].values()) == pytest.approx(expected.tolist(), abs=1e-5)


BOW_RANKING = example(
    "ranking", "experiment=preferences", f"data.train={EXAMPLES}/ranking/pairs.csv", "seed=0"
)


def test_ranking_learns_and_predicts(cli):
    run = cli.train(*BOW_RANKING, "trainer.max_epochs=20", "monitor=val/ranking")
    assert metrics(run)["val/acc"] == 1 and metrics(run)["val/loss"] < 0.1

    pairs = [("a superb book", "a dull book"), ("a awful meal", "a good meal")]
    write_csv(cli.folder / "in.csv", [("rejected", "chosen"), *(x[::-1] for x in pairs)])
    loaded = example("ranking", f"ckpt_path={best(run)}", "input=in.csv", "output=out.jsonl")
    cli("predict", *loaded)
    margins = [x["prediction"] for x in records(cli.folder / "out.jsonl")]
    assert margins[0] > 0 > margins[1]
    cli("predict", *loaded, "+better_field=rejected", "+worse_field=chosen")
    assert [-x["prediction"] for x in records(cli.folder / "out.jsonl")] == margins

    model = seqlab.load(run, config_dir=EXAMPLES / "ranking")
    answers = model.predict([pairs[0], {"worse": pairs[1][1], "better": pairs[1][0]}])
    assert [x["prediction"] for x in answers] == pytest.approx(margins)
    with pytest.raises(InputError, match="reads better, worse"):
        model.predict(["one text"])


@pytest.mark.slow
def test_ranking_resumes_exactly_on_two_processes_whose_gradient_is_that_of_one(cli):
    recipe = *BOW_RANKING, *DDP, "data.batch_size=4", "save_every_n_steps=1"
    assert launch(cli.folder, *recipe, "hydra.run.dir=whole", ranks=2) == [0, 0]
    killer, cut = Killer("on_train_batch_end", 7), cli.folder / "cut"
    assert (
        launch(cli.folder, *recipe, "hydra.run.dir=cut", ranks=2, killer=killer)[0]
        == -signal.SIGKILL
    )
    again = example("ranking", f"ckpt_path={last(cut)}", "hydra.run.dir=cut")
    assert launch(cli.folder, *again, ranks=2) == [0, 0]
    assert_same_run(cut, cli.folder / "whole")

    pieces = "data.batch_size=7", "trainer.accumulate_grad_batches=3", "hydra.run.dir=two"
    assert launch(cli.folder, *BOW_RANKING, *ONE_STEP, *DDP, *pieces, ranks=2) == [0, 0]
    one = cli.train(*BOW_RANKING, *ONE_STEP, "data.batch_size=64")
    assert_same_gradients(cli.folder / "two", one)
    assert metrics(cli.folder / "two") == pytest.approx(metrics(one), rel=1e-4)

"""Pretraining as `seqlab-train` runs it."""

import csv
import math
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
from lightning import Trainer

from seqlab.models.bert import BertPretrainer
from seqlab.tasks.pretraining import Pretraining
from seqlab.tasks.pretraining.mask_filler import MaskFiller
from seqlab.training.decay import with_decay
from seqlab.training.loss_scale import FixedScale, fp16_plugin
from seqlab.training.schedules import polynomial
from tests.conftest import SMALL
from tests.helpers import PROBE, Probe, best, metrics, records, stored, write_splits
from tests.tiny_bert import bert_batch, random_batch, tokenizer

STORY = "The cat purrs. It eats fish. The dog barks."
TOY = "experiment=toy_bert"


def history(run):
    with next(run.rglob("metrics.csv")).open() as file:
        return [row for row in csv.DictReader(file) if row["train/loss"]]


def test_the_toy_corpus_is_learned_beyond_its_word_counts(bert_run):
    found = metrics(bert_run)
    assert found["test/loss"] < found["before/loss"] - 0.5
    assert found["test/hidden_loss"] < found["test/unigram_entropy"] - 0.5
    assert found["test/loss"] == pytest.approx(found["test/mlm_loss"] + found["test/nsp_loss"])


def test_the_scores_agree_with_the_written_predictions(bert_run):
    tested, found = records(bert_run / "predictions.jsonl"), metrics(bert_run)
    gold, guesses = (
        " ".join(x[key] for x in tested).split() for key in ("reference", "prediction")
    )
    hits = sum(x == y for x, y in zip(gold, guesses, strict=True))
    shares = [count / len(gold) for count in Counter(gold).values()]
    assert [record["row"] for record in tested] == list(range(len(tested)))
    assert found["test/mlm_acc"] == pytest.approx(hits / len(gold))
    assert found["test/unigram_entropy"] == pytest.approx(-sum(p * math.log(p) for p in shares))


def test_training_logs_both_losses_both_accuracies_and_its_speed(bert_run):
    row = {key: float(value) for key, value in history(bert_run)[-1].items() if value}
    assert row["train/loss"] == pytest.approx(row["train/mlm_loss"] + row["train/nsp_loss"])
    assert 0 < row["train/mlm_acc"] <= 1 and 0 < row["train/nsp_acc"] <= 1
    assert row["train/tokens_per_second"] > 0


def test_scores_depend_on_neither_the_batch_size_nor_the_runs_seed(cli, bert_run):
    again = metrics(cli.evaluate(f"ckpt_path={best(bert_run)}", "data.batch_size=7", "+seed=5"))
    assert again == pytest.approx({name: metrics(bert_run)[name] for name in again}, rel=1e-4)


def test_the_hidden_loss_leaves_out_tokens_that_can_be_seen():
    model = BertPretrainer(vocab_size=80, preset="tiny").eval()
    task = Pretraining(MaskFiller(model, tokenizer(), window=20))
    batch = random_batch()
    batch.ids.clamp_(min=5)[0, batch.masked_positions[0, 1]] = task.masker.tokens.mask
    task.evaluate(batch, testing=False)
    losses, scores = task.outcomes(batch)["mlm"].losses, task.scores()
    assert scores["hidden_loss"] == pytest.approx(losses[1].item())
    assert scores["mlm_loss"] == pytest.approx(losses.mean().item())


def test_the_frequency_bias_starts_at_the_unigram_loss(bert_run):
    found = metrics(bert_run)
    assert found["before/hidden_loss"] == pytest.approx(found["before/unigram_entropy"], abs=0.1)


def test_a_resume_cannot_switch_the_next_sentence_head(cli, bert_run):
    settings = TOY, "task.next_sentence=false", f"ckpt_path={best(bert_run)}"
    assert "task.next_sentence=True" in cli.error("train", *settings)


def test_every_validation_predicts_the_same_tokens(bert_run):
    with next(bert_run.rglob("metrics.csv")).open() as file:
        entropies = [x for row in csv.DictReader(file) if (x := row["val/unigram_entropy"])]
    assert len(entropies) > 1 and len(set(entropies)) == 1


@pytest.mark.slow
def test_each_precision_learns_about_as_much(cli):
    def fall(precision):
        short = "seed=0", "trainer.max_steps=40", "data.batch_size=16", "data.eval_size=40"
        found = metrics(
            cli.train(TOY, *short, "task.frequency_bias=false", f"trainer.precision={precision}")
        )
        return found["before/loss"] - found["test/loss"]

    full = fall("32-true")
    assert full > 0.5
    assert [fall("bf16-mixed"), fall("16-mixed")] == pytest.approx([full] * 2, abs=0.1)


@pytest.mark.slow
def test_masks_change_with_the_epoch_and_not_with_the_workers(cli):
    def batches(*settings):
        cli.train_briefly(TOY, "trainer.max_epochs=2", "data.batch_size=500", PROBE, *settings)
        return Probe.notes["batches"]

    first, second = batches()
    assert len({*map(tuple, first)} & {*map(tuple, second)}) < len(first) / 10
    assert batches("data.num_workers=2") == [first, second]


@pytest.mark.slow
def test_without_next_sentence_there_is_one_segment_and_no_idle_head(cli):
    settings = *SMALL, TOY, "task.next_sentence=false", "task.mask_rate=0.5", "trainer=ddp_sim"
    command = [Path(sys.executable).with_name("seqlab-train"), *settings, "hydra.run.dir=ddp"]
    command += ["trainer.strategy=ddp"]  # which starts fewer processes
    subprocess.run(command, cwd=cli.folder, check=True)

    run = cli.folder / "ddp"
    assert metrics(run)["test/loss"] == metrics(run)["test/mlm_loss"]
    assert not [
        name
        for name in [*metrics(run), *stored(run)["state_dict"]]
        if "nsp" in name or "pooler" in name
    ]
    texts = [record["text"] for record in records(run / "predictions.jsonl")]
    assert all(text.count("[SEP]") == 1 for text in texts)
    assert " ".join(texts).count("[MASK]") > 0.3 * len(" ".join(texts).split())


def test_empty_documents_are_counted_and_a_long_sentence_is_kept(cli, capsys):
    long = " ".join(f"w{i}" for i in range(100))
    rows = {"text": [STORY, "", long, " \n", "cat"]}
    folder = write_splits(cli.folder / "data", train=rows, validation=rows, test=rows)
    settings = "data=hub", f"data.path={folder}", "task.next_sentence=false", "task.mask_rate=1"
    run = cli.train(TOY, *settings, "trainer.max_epochs=1")
    assert "2 of the 5 documents in train are empty" in capsys.readouterr().out
    assert long in " ".join(record["reference"] for record in records(run / "predictions.jsonl"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("splits", "cause"),
    [
        ({"train": [STORY]}, "it has 1. Add texts, or divide a long one"),
        ({"train": [STORY, ""], "validation": [STORY] * 2}, "train split has one document"),
        ({"train": [STORY] * 2, "validation": [STORY]}, "task.next_sentence=false"),
        ({"train": ["", " "], "validation": [STORY] * 2}, "All 2 documents of the train split"),
        ({"train": [""] * 9}, "are empty"),
    ],
)
def test_pretraining_on_too_little_text_is_refused(cli, splits, cause):
    folder = write_splits(cli.folder / "data", **{k: {"text": x} for k, x in splits.items()})
    assert cause in cli.error("train", TOY, "data=hub", f"data.path={folder}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("task.mask_rate=0", "mask_rate lies above 0"),
        ("task.mask_rate=15", "at most at 1"),
        ("model.num_heads=3", "3 heads do not divide the width"),
        ("model.preset=huge", "'tiny', 'mini', 'base' or 'large'"),
        ("model.num_segments=1", "num_segments"),
        ("max_source_length=513", "above the model's 512 positions"),
        ("max_source_length=4", "too short for a pair"),
        ("prefix=Story:", "prefix"),
        ("tokenizer=word", "lacks [CLS], [SEP], [MASK]"),
        ("tokenizer=hub tokenizer.name=no/such/folder", "Cannot load no/such/folder"),
    ],
)
def test_a_bad_pretraining_setting_is_refused_with_its_cause(cli, overrides, cause):
    assert cause in cli.error("train", TOY, *SMALL, *overrides.split())


@pytest.mark.slow
@pytest.mark.parametrize("scaling", [False, True])
def test_the_parity_preset_takes_a_real_step_on_base(scaling):
    model = BertPretrainer(vocab_size=21_128, preset="base", positions="relative")
    task = Pretraining(
        MaskFiller(model, tokenizer(), window=128),
        optimizer=lambda p: with_decay(p, torch.optim.Adam, 0.1, 0.01, fused=True),
        schedule=lambda o, total: polynomial(o, total, 100, 10, 1e-4, decay_from_start=True),
    )
    # Most of the window is padding: float16 products are slow on a CPU.
    ids, mask, segments, *rest = vars(random_batch([8], [3], 21_128)).values()
    batch = bert_batch(
        *(torch.nn.functional.pad(x, (0, 120)) for x in (ids, mask, segments)), *rest
    )
    before = [p.detach().clone() for p in model.parameters()]
    plugins = [fp16_plugin("cpu", FixedScale)] if scaling else []
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    Trainer(accelerator="cpu", max_steps=1, plugins=plugins, limit_val_batches=0, **quiet).fit(
        task, iter([batch])
    )

    moves = [
        (new - old).abs().max().item() for new, old in zip(model.parameters(), before, strict=True)
    ]
    assert task.guard.skipped == 0
    # Adam's first step has the size of the rate, which is a hundredth of the way up.
    assert sorted(moves)[len(moves) // 10] == pytest.approx(0.001, rel=0.02) == max(moves)

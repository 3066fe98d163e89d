"""What a run says of its tokenizer and its data."""

import json
import random

import pytest

from seqlab.data.coverage import check_inputs, check_targets
from seqlab.data.preprocess import Preprocessor
from seqlab.data.tokenizers import BytePairs, Words
from seqlab.data.wordpiece import WordPieces
from tests.helpers import best, metrics, records

SCRIPTS = ["猫在椅子上睡觉。", "किताब मेज़ पर है", "แมวนอนบนเก้าอี้" * 9, "Él isn't: { a < b } 👍🏽"]


def write(path, **columns):
    rows = (dict(zip(columns, x, strict=True)) for x in zip(*columns.values(), strict=True))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize("recipe", [Words(lowercase=False, writes_text=True), BytePairs(400)])
def test_a_tokenizer_for_a_decoder_gives_any_script_back(recipe):
    tokenizer = recipe.fit([SCRIPTS])
    for text in SCRIPTS:
        assert (
            tokenizer.decode(tokenizer.encode(text, add_special_tokens=False).ids).strip() == text
        )


def test_wordpiece_keeps_vowel_signs_and_long_words():
    tokenizer = WordPieces(300).fit([SCRIPTS])
    for text in SCRIPTS:
        decoded = tokenizer.decode(tokenizer.encode(text).ids)
        assert decoded.replace(" ", "") == text.lower().replace(" ", "")


def test_a_loss_is_told_with_an_example_and_a_remedy(caplog):
    tokenizer = Preprocessor(Words(writes_text=True).fit([["The cat sat."]]))
    assert check_inputs(tokenizer, ["the cat"], "here") and check_targets(tokenizer, ["cat."], "x")
    assert not caplog.text
    assert not check_targets(tokenizer, ["The cat"], "here")
    assert "'The cat' comes back as 'the cat'. Train with tokenizer.lowercase=false" in caplog.text
    assert not check_inputs(tokenizer, ["the кошка"], "there")
    assert "'кошка' in 'the кошка'" in caplog.text and "tokenizer=bpe" in caplog.text


def test_bow_learns_chinese(cli):
    rng = random.Random(0)
    for name, size in ("train", 200), ("test", 40):
        labels = ["pos", "neg"] * (size // 2)
        around = ["".join(rng.choices("东西服务比较这家真的还是觉得", k=8)) for _ in labels]
        words = {"pos": "很好", "neg": "很差"}
        texts = [f"{x[:4]}{words[y]}{x[4:]}。" for x, y in zip(around, labels, strict=True)]
        write(cli.folder / f"{name}.jsonl", text=texts, label=labels)
    files = "data=files", "data.train=train.jsonl", "data.test=test.jsonl"
    assert metrics(cli.train("model=bow", "seed=0", "optimizer.lr=0.02", *files))["test/acc"] == 1


@pytest.mark.slow
def test_lstm_with_words_can_score_100_on_cased_text_with_several_references(cli):
    firsts = ["The cat isn't on the Chair.", "We go, Anna says, to school (today)."]
    sources, others = ["eins", "zwei"], ["A cat is away.", "Off to school."]
    write(cli.folder / "train.jsonl", text=sources, target=firsts)
    write(cli.folder / "test.jsonl", text=sources, target=[*zip(others, firsts, strict=True)])
    files = "data=files", "data.train=train.jsonl", "data.validation=train.jsonl"
    flags = "model=lstm", "tokenizer=word", "seed=0", "optimizer.lr=0.03", "model.width=32"
    flags += "trainer.max_epochs=200", "trainer.check_val_every_n_epoch=200"
    run = cli.train(*flags, *files, "data.test=test.jsonl")
    found = metrics(run)
    assert [found[f"test/{x}"] for x in ("bleu", "rouge2", "exact_match")] == [100, 100, 1]
    assert records(run / "predictions.jsonl")[0]["reference"] == [others[0], firsts[0]]
    details = json.loads((run / "metric_details.json").read_text())
    assert details["test/bleu"]["signature"].startswith("nrefs:2|case:mixed|eff:no|tok:13a")
    assert details["val/bleu"]["signature"].startswith("nrefs:1|")

    (cli.folder / "refs").mkdir()
    for name, lines in {"src.txt": sources, "refs/0": others, "refs/1": firsts}.items():
        (cli.folder / name).write_text("\n".join(lines))
    aligned = cli.evaluate(f"ckpt_path={best(run)}", "data.test=src.txt", "data.test_target=refs")
    assert records(aligned / "predictions.jsonl") == records(run / "predictions.jsonl")


def test_t5_is_said_to_lose_braces(cli, hub_model, caplog):
    write(cli.folder / "a.jsonl", text=["a is below b"], target=["{ a < b }"])
    model = f"pretrained={hub_model('google-t5/t5-small')}"
    cli.evaluate(model, "data=files", "data.test=a.jsonl", "search.max_length=4")
    assert "'{ a < b }' comes back as 'a b'" in (cli.folder / "run1" / "eval.log").read_text()


def test_bow_counts_the_texts_that_train_has_too(cli, capsys):
    train = [f"rain {x}" for x in "abcdefgh"]
    write(cli.folder / "train.jsonl", text=train, label=["x", "y"] * 4)
    write(cli.folder / "val.jsonl", text=["a rain", "b rain"], label=["x", "y"])
    write(cli.folder / "test.jsonl", text=[" rain a", "rain b", "c rain"], label=["y", "y", "x"])
    files = "data.train=train.jsonl", "data.validation=val.jsonl", "data.test=test.jsonl"
    cli.train("model=bow", "data=files", *files, "trainer.max_epochs=1")
    told = [line for line in capsys.readouterr().out.splitlines() if "occur in train" in line]
    assert len(told) == 1 and "2 of the 3 texts in test" in told[0]


def test_lstm_refuses_a_huge_row_by_its_place(cli, lstm_run):
    write(cli.folder / "a.jsonl", text=["1", "1 " * 40_000], target=["one", "one"])
    files = "data=files", "data.train=a.jsonl", "data.validation=a.jsonl"
    predict = "predict", f"ckpt_path={best(lstm_run)}", "input=a.jsonl", "output=out.jsonl"
    for command in ("train", "model=lstm", "tokenizer=word", *files), predict:
        message = cli.error(*command)
        assert "a.jsonl, line 2 has 40,001 tokens" in message and "max_source_length" in message
    cli(*predict, "max_source_length=8")
    assert len(records(cli.folder / "out.jsonl")) == 2

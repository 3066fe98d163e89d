import math

import pytest
import torch
from datasets import Dataset
from torch.testing import assert_close

import seqlab
from seqlab.data.files import FileData
from seqlab.tasks.preference import Preference
from tests.helpers import (
    ONE_STEP,
    best,
    conversation,
    gradients,
    last,
    logged,
    metrics,
    records,
    stored,
    write_rows,
)
from tests.tiny_chat import (
    PEER,
    peers_loss_and_gradients,
    transformers,
    write_chat_model,
)

pytestmark = pytest.mark.slow

TEXTS = [
    {"prompt": "the cat eats", "chosen": " fish.", "rejected": " bones, and more bones."},
    {"prompt": "the do", "chosen": "g eats bones", "rejected": "or is open"},
    {"prompt": "Question: ", "chosen": "the same", "rejected": "the same"},
]
CHATS = [
    {"prompt": conversation(x["prompt"], system="Be brief.")}
    | {side: [{"role": "assistant", "content": x[side]}] for side in ("chosen", "rejected")}
    for x in TEXTS
]
WHOLE = [x | {side: x["prompt"] + x[side] for side in ("chosen", "rejected")} for x in CHATS]


def recipe(cli, rows):
    folder = cli.folder / "base"
    path = write_rows(cli.folder / "pairs.jsonl", rows)
    files = (f"data.{split}={path}" for split in ("train", "validation", "test"))
    start = f"init_from={folder if folder.exists() else write_chat_model(folder)}", "seed=0"
    return "model=hf_causal", "task=preference", "data=files", *files, *start, "search.max_length=3"


@pytest.mark.parametrize(
    ("rows", "peers_rows"),
    [(TEXTS, TEXTS), (CHATS, CHATS), (WHOLE, CHATS)],
    ids=["texts", "messages", "whole conversations"],
)
def test_the_dpo_loss_and_its_gradients_are_trls(cli, monkeypatch, rows, peers_rows):
    trl, policy = pytest.importorskip("trl"), write_chat_model(cli.folder / "policy", seed=1)
    moved = transformers.AutoModelForCausalLM.from_pretrained(policy)

    def move_away_from_the_reference(task, batches, fresh):  # or the loss would be log 2
        task.model.inner.load_state_dict(moved.state_dict())

    monkeypatch.setattr(Preference, "start_from_data", move_away_from_the_reference)
    run = cli.train(*recipe(cli, rows), *ONE_STEP, "trainer.log_every_n_steps=1")

    reference = transformers.AutoModelForCausalLM.from_pretrained(cli.folder / "base")
    peer = trl.DPOTrainer(
        moved,
        reference,
        trl.DPOConfig(cli.folder / "peer", **PEER),
        train_dataset=Dataset.from_list(peers_rows),
        processing_class=transformers.AutoTokenizer.from_pretrained(policy),
    )
    loss, wanted = peers_loss_and_gradients(peer)
    assert abs(loss - math.log(2)) > 0.01
    assert logged(run, "train/loss") == pytest.approx([loss], abs=1e-5)
    assert_close(gradients(run), wanted, rtol=0, atol=1e-5)


@pytest.mark.parametrize("adapter", [[], ["adapter=lora"]], ids=["whole", "lora"])
def test_the_reference_is_the_starting_model_and_is_never_stored(cli, adapter):
    flags = *recipe(cli, TEXTS), *adapter, "test_before=true", "schedule=constant"
    run = cli.train(*flags, "trainer.max_epochs=4")
    scores = metrics(run)
    assert scores["before/reward_margin"] == 0 < scores["test/reward_margin"]
    assert scores["test/reward_acc"] == pytest.approx(2 / 3)  # equal replies are no win
    assert all(name.startswith("model.inner.") for name in stored(run)["state_dict"])

    again = metrics(cli.evaluate(f"ckpt_path={best(run)}"))
    assert again == pytest.approx({x: scores[x] for x in again}, abs=1e-6)
    resumed = cli.train(
        f"ckpt_path={last(cli.train(*flags, 'trainer.max_epochs=2'))}", "trainer.max_epochs=4"
    )
    assert_close(
        stored(resumed, "last")["state_dict"], stored(run, "last")["state_dict"], rtol=0, atol=0
    )

    write_chat_model(cli.folder / "base", seed=2)
    assert "has other weights" in cli.error("eval", f"ckpt_path={best(run)}")
    if not adapter:  # only rewards need the reference
        assert "prediction" in seqlab.load(run).predict(["the cat"])[0]


def test_under_lora_the_reference_has_no_copy_of_the_model(cli, monkeypatch):
    held = []
    monkeypatch.setattr(
        Preference, "on_train_end", lambda task: held.append(task.reference.weights)
    )
    cli.train(*recipe(cli, TEXTS), "adapter=lora", "trainer.max_epochs=1")
    assert held[0] and all(".lora_" in name and not torch.any(x) for name, x in held[0].items())


def test_a_model_that_names_no_reference_gets_no_rewards(cli):
    data = [x for x in recipe(cli, TEXTS) if x.startswith(("data", "task"))]
    assert "names none" in cli.error("eval", "pretrained=base", *data)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"prompt": conversation("a", "b")}, "message 3 has the role 'assistant', not 'user'"),
        (
            {"chosen": conversation("a", "b"), "rejected": conversation("c", "d")},
            "needs one prompt",
        ),
    ],
)
def test_a_bad_pair_is_reported_with_its_file_and_line(cli, change, cause):
    message = cli.error("train", *recipe(cli, [CHATS[0], CHATS[1] | change]))
    assert "pairs.jsonl, line 2" in message and cause in message


def test_a_long_pair_loses_the_start_of_its_prompt_and_is_counted(cli):
    rows = [TEXTS[0] | {"prompt": f"{start} and" + " the cat eats" * 20} for start in ("a", "b")]
    run = cli.train(*recipe(cli, rows), "max_source_length=24", "trainer.max_epochs=1")
    assert '"cut": 2' in (run / "truncation.json").read_text()
    lines = (run / "predictions.jsonl").read_text().splitlines()
    assert len({line.partition('"loss"')[2] for line in lines}) == 1


def test_a_model_without_a_limit_on_its_length_reads_the_whole_prompt(cli):
    sizes = {"vocab_size": 290, "hidden_size": 8, "n_head": 2, "bos_token_id": 0, "eos_token_id": 0}
    folder = write_chat_model(cli.folder / "base")
    transformers.BloomForCausalLM(transformers.BloomConfig(**sizes)).save_pretrained(folder)
    model, seen = seqlab.load(cli.train(*recipe(cli, TEXTS), "trainer.max_epochs=1")), []
    model.model.inner.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: seen.append(inputs[0])
    )
    model.predict(["the cat eats fish, and the dog eats"])
    read = torch.cat([ids[0] for ids in seen]).tolist()
    assert "the cat eats fish, and the dog eats" in model.preprocessor.tokenizer.decode(read)


def shared_gpt(messages):
    names = {"user": "human", "assistant": "gpt", "system": "system"}
    return [{"from": names[x["role"]], "value": x["content"]} for x in messages]


def test_each_layout_of_the_same_conversations_has_the_same_margin(cli):
    sides = "chosen", "rejected"
    layouts = {
        "one": [x | {side: x[side][0] for side in sides} for x in CHATS],
        "gpt": [
            {side: shared_gpt(x[side])[0] for side in sides} | {"prompt": shared_gpt(x["prompt"])}
            for x in CHATS
        ],
        "implicit": [{side: x[side] for side in sides} for x in WHOLE],
        "column": [x | {"prompt": x["prompt"][1:], "system": "Be brief."} for x in CHATS],
    }
    tests = (
        f"+data.tests.{x}={write_rows(cli.folder / f'{x}.jsonl', layouts[x])}" for x in layouts
    )
    scores = metrics(
        cli.train(*recipe(cli, CHATS), *tests, "schedule=constant", "trainer.max_epochs=2")
    )
    margins = [scores[f"test_{name}/reward_margin"] for name in layouts]
    assert margins == [scores["test/reward_margin"]] * 4 != [0] * 4


def test_texts_without_a_prompt_are_divided_as_trl_does(cli):
    extract_prompt = pytest.importorskip("trl").extract_prompt
    start = "\n\nHuman: What does the cat eat?\n\nAssistant:"
    ends = [(" Fish.", " Bones."), (" It eats fish.", " It eats fruit.")]
    rows = [{"chosen": start + x, "rejected": start + y} for x, y in ends]
    rows.append({"chosen": "猫吃什么东西。鱼", "rejected": "猫吃什么东西。骨头"})
    data = FileData(train=str(write_rows(cli.folder / "hh.jsonl", rows)), validation_fraction=0.5)
    data.use_fields(Preference.fields)
    (ours,) = data.split("train").whole.chunks()
    assert ours == {name: [extract_prompt(row)[name] for row in rows] for name in ours}

    renamed = [{"question": "a"} | x for x in TEXTS[:2]]
    rows = [{key: x for key, x in row.items() if key != "prompt"} for row in renamed]
    assert "line 1 has no prompt" in cli.error("train", *recipe(cli, rows))


def test_an_object_is_never_read_as_text_though_a_text_may_spell_one(cli):
    message = cli.error("train", *recipe(cli, [TEXTS[0], TEXTS[1] | {"chosen": {"text": "a"}}]))
    assert "pairs.jsonl, line 2" in message and "text is needed" in message
    run = cli.train(*recipe(cli, [TEXTS[1] | {"chosen": '{"text": "a"}'}]), "trainer.max_epochs=1")
    assert records(run / "predictions.jsonl")[0]["reference"] == '{"text": "a"}'


def test_replies_that_the_cut_makes_equal_are_counted(cli):
    rows = [x | {side: " the cat" * 20 + x[side] for side in ("chosen", "rejected")} for x in TEXTS]
    run = cli.train(*recipe(cli, rows), "max_source_length=16", "trainer.max_epochs=1")
    assert "made the two replies equal in 2 of 3 rows" in (run / "train.log").read_text()

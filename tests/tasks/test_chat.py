import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import seqlab
from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError
from seqlab.tasks.conversations import ChatTemplate
from seqlab.tasks.language_model.chat import Messages
from tests.helpers import (
    ONE_STEP,
    best,
    conversation,
    gradients,
    logged,
    metrics,
    records,
    write_rows,
)
from tests.tiny_chat import (
    MARKED,
    PEER,
    SPECIAL,
    UNMARKED,
    chat_tokenizer,
    peers_loss_and_gradients,
    transformers,
    write_chat_model,
)

TOKENIZER = chat_tokenizer()
PREPROCESSOR = Preprocessor(TOKENIZER, hub_files={"chat_template.jinja": UNMARKED})
CHATS = [
    conversation("What does the cat eat?", "Fish.", "And the dog?", " Bones, mostly. "),
    conversation("Grüße!", "The dog eats bones.", system="Be brief."),
    conversation("Say nothing.", ""),
]
texts = st.lists(st.sampled_from([*SPECIAL, "assistant\n", "cat", " ", "é", "\n"])).map("".join)


def chat_files(cli, chats=CHATS):
    path = write_rows(cli.folder / "chats.jsonl", [{"messages": x} for x in chats])
    files = (f"data.{split}={path}" for split in ("train", "validation", "test"))
    return "data=files", "data.messages_column=messages", *files, "search.max_new_tokens=4"


@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=3))
def test_the_loss_covers_each_reply_and_its_end_token_whatever_the_messages_spell(turns):
    messages = conversation(*(text for turn in turns for text in turn))
    ids, in_reply = ChatTemplate(PREPROCESSOR).ids_and_replies(messages)
    scored = [token for token, counts in zip(ids, in_reply, strict=True) if counts]
    wanted = "".join(f"{reply.strip()}<|im_end|>" for _, reply in turns)
    assert TOKENIZER.decode(scored, skip_special_tokens=False) == wanted
    assert [ids.count(special) for special in range(3)] == [0, len(messages), len(messages)]


def test_a_template_that_ends_no_reply_is_refused():
    files = {"chat_template.jinja": "{% for x in messages %}{{ x.content }}. {% endfor %}"}
    with pytest.raises(InputError, match="does not end each"):
        ChatTemplate(Preprocessor(TOKENIZER, hub_files=files)).ids_and_replies(CHATS[0])


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (conversation("a", "b")[::-1], "message 1 has the role 'assistant', not 'user'"),
        (conversation("a", "b") + conversation("c", system="d"), "message 3 has the role 'system'"),
        (conversation("a"), "with a reply"),
        ([{"from": "human", "value": "a"}], "each with a role"),
        ('[{"from": "human", "value": "a"}]', "a list of messages is needed"),
        ([{"role": "user", "content": None}], "a text as content"),
    ],
)
def test_a_conversation_that_cannot_be_trained_on_is_refused(cell, cause):
    with pytest.raises(ValueError, match=cause):
        Messages().parse(cell)


def test_messages_are_read_as_pandas_writes_them_into_a_csv_file():
    assert Messages().parse(str(CHATS[1]).replace("'user'", "'User'")) == CHATS[1]


@pytest.mark.slow
def test_a_role_out_of_place_is_reported_with_its_file_and_line(cli):
    message = cli.error("train", "model=gpt", *chat_files(cli, [CHATS[0], CHATS[0][1:]]))
    assert "chats.jsonl, line 2" in message and "message 1 has the role 'assistant'" in message


@pytest.mark.slow
def test_the_chat_loss_and_its_gradients_are_trls(cli):
    trl, folder = pytest.importorskip("trl"), write_chat_model(cli.folder / "base")
    start = "model=hf_causal", f"init_from={folder}", "trainer.log_every_n_steps=1"
    run = cli.train(*start, *chat_files(cli), *ONE_STEP)
    assert "tokenizer" not in (run / "train.log").read_text()

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template = MARKED
    settings = trl.SFTConfig(cli.folder / "peer", assistant_only_loss=True, **PEER)
    rows = Dataset.from_dict({"messages": CHATS})
    peer = trl.SFTTrainer(str(folder), settings, train_dataset=rows, processing_class=tokenizer)
    loss, wanted = peers_loss_and_gradients(peer)
    assert logged(run, "train/loss") == pytest.approx([loss], abs=1e-5)
    assert_close(gradients(run), wanted, rtol=0, atol=1e-5)


@pytest.mark.slow
def test_replies_end_at_the_templates_token_and_the_export_keeps_the_template(cli):
    folder = write_chat_model(cli.folder / "base")
    chats = [conversation("What does the cat eat?", "fish")] * 8
    flags = "trainer.max_epochs=40", "optimizer.lr=0.02", "trainer.check_val_every_n_epoch=40"
    run = cli.train("model=hf_causal", f"init_from={folder}", *chat_files(cli, chats), *flags)
    folder.rename(cli.folder / "gone")
    assert records(run / "predictions.jsonl")[0]["prediction"] == "fish"
    model = seqlab.load(run, max_new_tokens=20)
    forms = chats[0], chats[0][:1], chats[0][0]["content"], {"messages": chats[0][:1]}
    assert [x["prediction"] for x in model.predict(forms)] == ["fish"] * 4

    cli("export", f"ckpt_path={best(run)}", "output=out")
    assert transformers.AutoTokenizer.from_pretrained(cli.folder / "out").chat_template == UNMARKED
    again = "pretrained=out", "input=chats.jsonl", "+messages_field=messages", "output=out.jsonl"
    cli("predict", *again)
    assert records(cli.folder / "out.jsonl")[0]["prediction"] == "fish"
    (answer,) = seqlab.load(cli.folder / "out").predict([chats[0][:1]])
    assert answer["prediction"] == "fish"


@pytest.mark.slow
def test_a_conversation_over_the_window_has_each_token_of_its_replies_scored_once(cli):
    flags = f"pretrained={write_chat_model(cli.folder / 'base')}", *chat_files(cli)
    whole, windows = (cli.evaluate(*flags, f"max_source_length={x}") for x in (256, 7))
    counts = [[x["tokens"] for x in records(run / "predictions.jsonl")] for run in (whole, windows)]
    assert counts[0] == counts[1] and counts[0][2] == 1
    assert metrics(whole)["test/loss"] != metrics(windows)["test/loss"]
    assert '"cut": 3' in (windows / "truncation.json").read_text()


@pytest.mark.slow
def test_texts_that_are_templated_already_raise_no_warning_about_the_tokenizer(cli):
    rows = [{"text": f"<|im_start|>user\n{i}<|im_end|>"} for i in range(5)]
    flags = f"pretrained={write_chat_model(cli.folder / 'base')}", "special_tokens_in_text=true"
    run = cli.evaluate(
        *flags, "data=files", f"data.test={write_rows(cli.folder / 'a.jsonl', rows)}"
    )
    assert "tokenizer" not in (run / "eval.log").read_text()


@pytest.mark.slow
def test_a_model_without_a_template_is_exported_with_the_one_that_it_was_trained_on(cli, trained):
    run = trained("experiment=toy_chat", "seed=0")
    cli("export", f"ckpt_path={best(run)}", "output=out")
    tokenizer = transformers.AutoTokenizer.from_pretrained(cli.folder / "out")
    ours = ChatTemplate(seqlab.load(run).preprocessor).ids(CHATS[0][:3])
    assert tokenizer.apply_chat_template(CHATS[0][:3], add_generation_prompt=True).input_ids == ours

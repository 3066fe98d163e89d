from dataclasses import replace

import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import seqlab
from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError
from seqlab.tasks.chat_replies import Replies
from seqlab.tasks.conversations import warn_once
from seqlab.tasks.language_model.chat import Messages, chat_examples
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
    ((ids, in_reply),) = chat_examples(messages, Replies(PREPROCESSOR))
    scored = [token for token, counts in zip(ids, in_reply, strict=True) if counts]
    wanted = "".join(f"{reply.strip()}<|im_end|>" for _, reply in turns)
    assert TOKENIZER.decode(scored, skip_special_tokens=False) == wanted
    assert [ids.count(special) for special in range(3)] == [0, len(messages), len(messages)]


def test_a_template_that_ends_no_reply_is_refused():
    files = {"chat_template.jinja": "{% for x in messages %}{{ x.content }}. {% endfor %}"}
    with pytest.raises(InputError, match="does not end each"):
        chat_examples(CHATS[0], Replies(Preprocessor(TOKENIZER, hub_files=files)))


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (conversation("a", "b")[::-1], "message 1 has the role 'assistant', not 'user'"),
        (conversation("a", "b") + conversation("c", system="d"), "message 3 has the role 'system'"),
        (conversation("a"), "with a reply"),
        ([{"speaker": "human", "text": "a"}], "each with a role"),
        ([{"role": "user", "content": [{"type": "image"}]}], "a text as content"),
        ([*conversation("a"), {"role": "assistant", "content": "b", "weight": 0}], "is not 0"),
        ([*conversation("a"), {"role": "assistant", "content": "b", "weight": 0.5}], "0 or 1"),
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
    ours = Replies(seqlab.load(run).preprocessor).prompt_ids(CHATS[0][:3])
    assert ours[0] == seqlab.load(run).model.start_id
    assert tokenizer.apply_chat_template(CHATS[0][:3], add_generation_prompt=True).input_ids == ours


def test_sharegpts_layout_and_parquets_gaps_are_read_as_plain_messages():
    names = {"user": "human", "assistant": "gpt", "system": "system"}
    shared = [{"from": names[x["role"]], "value": x["content"], "weight": None} for x in CHATS[1]]
    padded = [x | {"tool_calls": None, "reasoning_content": None} for x in CHATS[1]]
    assert Messages().parse(shared) == Messages().parse(padded) == CHATS[1]


def test_a_key_that_is_not_read_is_named(caplog):
    warn_once.cache_clear()
    assert Messages().parse([x | {"train": False} for x in CHATS[2]]) == CHATS[2]
    assert "'train' in messages of the assistant is not read" in caplog.text


def test_an_argument_that_the_template_lacks_is_refused():
    with pytest.raises(InputError, match="has no argument enable_thinking"):
        Replies(replace(PREPROCESSOR, chat_template_kwargs={"enable_thinking": False}))


@pytest.mark.slow
def test_weights_reasoning_tool_calls_and_a_system_column_all_count(cli, hub_model):
    pairs = [
        ("Which colour is grass?", "Purple.", "Green."),
        ("How many legs has a spider?", "Three.", "Eight."),
        ("Where do bees live?", "In the sea.", "In a hive."),
        ("What melts in the sun?", "Granite.", "Ice."),
    ]
    chats = [conversation(asked, wrong, "That is wrong.", right) for asked, wrong, right in pairs]
    call = {"role": "assistant", "content": "", "function_call": {"name": "f", "arguments": "{}"}}
    system = conversation("a", system="Be silly.")[:1]
    sets = {
        "plain": [{"messages": x} for x in chats],
        "weight": [{"messages": [x[0], x[1] | {"weight": 0}, *x[2:]]} for x in chats],
        "column": [{"messages": x, "system": "Be silly."} for x in chats],
        "system": [{"messages": system + x} for x in chats],
        "reasoning": [{"messages": [*x[:3], x[3] | {"reasoning_content": "Hm."}]} for x in chats],
        "call": [{"messages": [x[0], call]} for x in chats],
    }
    tests = [f"+data.tests.{x}={write_rows(cli.folder / f'{x}.jsonl', sets[x])}" for x in sets]
    flags = f"pretrained={hub_model('distilbert/distilgpt2')}", "search.max_new_tokens=2"
    run = cli.evaluate(*flags, "data=files", "data.messages_column=messages", *tests)
    loss = {name: metrics(run)[f"test_{name}/loss"] for name in sets}
    assert (loss["plain"], loss["weight"]) == pytest.approx((6.7188, 7.3401), abs=1e-3)
    assert loss["column"] == loss["system"] != loss["plain"] != loss["reasoning"]
    assert 0 < metrics(run)["test_call/bits_per_byte"] < 100

    read = "input=column.jsonl", "+messages_field=messages", "output=out.jsonl"
    cli("predict", *flags, *read)
    scores = [
        [x["score"] for x in records(path)]
        for path in (cli.folder / "out.jsonl", run / "test_system_predictions.jsonl")
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)


@pytest.mark.slow
def test_a_message_that_the_template_leaves_out_is_reported_with_its_file_and_line(cli):
    folder = write_chat_model(cli.folder / "base")
    template = UNMARKED.replace("in messages", "in messages if x.role != 'system'")
    (folder / "chat_template.jinja").write_text(template)
    message = cli.error("eval", f"pretrained={folder}", *chat_files(cli))
    assert "chats.jsonl, line 2 has message 1 with the role 'system'" in message

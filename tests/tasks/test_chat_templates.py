"""Each template that trl ships, against what transformers renders."""

import re
from datetime import date
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from seqlab.data.preprocess import Preprocessor
from seqlab.tasks.chat_replies import Replies
from seqlab.tasks.chat_template import DATE
from seqlab.tasks.language_model.chat import Messages, chat_examples
from tests.helpers import conversation

pytestmark = pytest.mark.slow

# Stand-ins for each model's special tokens, which only its tokenizer lists.
MARKERS = r"<\|[^<>\s]+?>|<[^<>\s]+?\|>|<｜.+?｜>|\[/?[A-Z_]{3,}\]|<\w+_of_\w+>|</assistant>"  # noqa: RUF001
CHAT = conversation("What do cats eat?", "Fish.", "And dogs?", "Bones.", system="Be brief.")
THOUGHTS = {2: "Cats hunt.", 4: "Dogs chew."}
REASONED = [
    x | ({"reasoning_content": THOUGHTS[i]} if i in THOUGHTS else {}) for i, x in enumerate(CHAT)
]
INLINE = [
    x
    | ({"content": f"<think>\n{THOUGHTS[i]}\n</think>\n\n{x['content']}"} if i in THOUGHTS else {})
    for i, x in enumerate(CHAT)
]
CALL = {"type": "function", "function": {"name": "look_up", "arguments": '{"animal": "cat"}'}}
TOOL = {"name": "look_up", "description": "Finds food.", "parameters": {"type": "object"}}
TOOL["parameters"] |= {"properties": {"animal": {"type": "string", "description": "Any."}}}


@cache
def templates():
    folder = Path(pytest.importorskip("trl").__file__).parent / "chat_templates"
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.jinja"))}


@cache
def tokenizer_for(source):
    """It has pieces such as two line breaks, which span the end of a prompt."""
    special = [*dict.fromkeys(["<bos>", "<eos>", *re.findall(MARKERS, source)])]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder, letters = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    options = {"special_tokens": special, "initial_alphabet": letters, "show_progress": False}
    pieces = ["\n\n", ">\n", " F", "\nF", "assistant"]
    tokenizer.train_from_iterator(pieces, trainers.BpeTrainer(**options))
    return tokenizer


def replies_under(source, **arguments):
    files = {"chat_template.jinja": source, "tokenizer_config.json": {"bos_token": "<bos>"}}
    tokenizer = tokenizer_for(source)
    return Replies(Preprocessor(tokenizer, hub_files=files, chat_template_kwargs=arguments))


def scored_replies(source, messages, **arguments):
    """For each run of scored tokens: the tokens before it, and its text."""
    found = []
    for ids, scored in chat_examples(messages, replies_under(source, **arguments)):
        for run in re.finditer(b"\1+", bytes(scored)):
            text = tokenizer_for(source).decode(ids[run.start() : run.end()], False)
            found.append((ids[: run.start()], text))
    return found


def prompt_of_transformers(source, messages, **arguments):
    from transformers import PreTrainedTokenizerFast

    ends = {"bos_token": "<bos>", "eos_token": "<eos>"}
    peer = PreTrainedTokenizerFast(tokenizer_object=tokenizer_for(source), **ends)
    options = {"add_generation_prompt": True, **arguments}
    with mock.patch("transformers.utils.chat_template_utils.datetime") as clock:
        clock.now.return_value = DATE
        return peer.apply_chat_template(messages, chat_template=source, **options).input_ids


def outcome(source, messages, thoughts):
    """ "right", after the checks, or else the cause of the refusal."""
    switches = re.findall(r"enable_thinking|(?<=not )thinking(?= is defined)", source)
    arguments = dict.fromkeys(switches if thoughts else [], True)
    try:
        found = scored_replies(source, messages, **arguments)
    except ValueError as error:
        return str(error)
    places = [i for i, x in enumerate(messages) if x["role"] == "assistant"]
    end = replies_under(source).end_token
    for place, (before, text) in zip(places, found, strict=True):
        assert before == prompt_of_transformers(source, messages[:place], **arguments)
        original = CHAT[place + len(CHAT) - len(messages)]["content"]
        assert text.endswith(end) and text.count(end) == text.count(original) == 1
        assert not any(x["content"] in text for x in CHAT if x["content"] != original)
        if thoughts:
            assert text.count(THOUGHTS[place + 1]) == 1 and text.index(
                THOUGHTS[place + 1]
            ) < text.index(original)
        last_turn = tokenizer_for(source).decode(before, False).rpartition("?")[2] + text
        assert last_turn.count("<think>") <= last_turn.count("</think>") <= 1
    return "right"


@pytest.mark.parametrize("messages", [CHAT, REASONED, INLINE], ids=["plain", "reasoning", "inline"])
def test_each_reply_is_scored_after_exactly_its_generation_prompt(messages):
    outcomes = {x: outcome(y, messages[1:], messages is not CHAT) for x, y in templates().items()}
    refused = {name: cause for name, cause in outcomes.items() if cause != "right"}
    assert len(outcomes) - len(refused) > 100
    for name, cause in refused.items():  # they take each content as a list of texts and images
        assert name.startswith(("idefics", "llava_next", "smolvlm")) and "leaves out" in cause


def test_tool_calls_and_system_messages_are_written_by_the_template_or_refused_with_the_cause():
    call = {"role": "assistant", "content": None, "tool_calls": [CALL | {"id": "abcdefghi"}]}
    result = {"role": "tool", "name": "look_up", "tool_call_id": "abcdefghi", "content": '"fish"'}
    tools, right = [{"type": "function", "function": TOOL}], 0
    messages = Messages().parse([*CHAT[:2], call, result, CHAT[2]])
    for source in templates().values():
        try:
            found = scored_replies(source, Messages().parse_in_row(messages, {"tools": tools}))
        except ValueError as error:
            assert re.search("leaves out|does not write|is refused by", str(error))
            continue
        prompts = [prompt_of_transformers(source, messages[:x], tools=tools) for x in (2, 4)]
        assert [before for before, _ in found] == prompts
        assert "look_up" in found[0][1] and "cat" in found[0][1] and "Fish." in found[1][1]
        right += 1
    assert right > 100


@pytest.mark.parametrize(
    ("name", "messages", "arguments", "wanted"),
    [
        ("qwen3", CHAT, {}, "<think>\n\n</think>\n\nBones.<|im_end|>"),
        ("qwen3", CHAT, {"enable_thinking": False}, "Bones.<|im_end|>"),
        ("qwen3", REASONED, {}, "<think>\nDogs chew.\n</think>\n\nBones.<|im_end|>"),
        ("deepseek_r1_distill", INLINE, {}, "Dogs chew.\n</think>\n\nBones."),
        ("deepseek_r1_distill", CHAT, {}, "\n</think>\n\nBones."),
        ("glm4moe", REASONED, {}, "\n<think>Dogs chew.</think>\nBones.<|user|>"),
        ("llama3", REASONED, {}, "<think>\nDogs chew.\n</think>\n\nBones.<|eot_id|>"),
    ],
)
def test_the_scored_text_is_all_that_the_model_has_to_write(name, messages, arguments, wanted):
    _, text = scored_replies(templates()[name], messages, **arguments)[-1]
    assert re.sub("<.end▁of▁sentence.>$", "", text) == wanted


def test_only_a_template_that_rewrites_earlier_turns_needs_an_example_for_each_reply():
    messages = conversation("a", "b", "c", "d")
    counts = [
        len(chat_examples(messages, replies_under(templates()[x]))) for x in ("llama3", "qwen3")
    ]
    assert counts == [1, 2]


def test_reasoning_after_a_prompt_that_has_closed_it_is_refused():
    with pytest.raises(ValueError, match="enable_thinking=true"):
        scored_replies(templates()["qwen3"], REASONED, enable_thinking=False)


def test_no_template_shows_todays_date():
    dated = [replies_under(x) for x in templates().values() if "strftime_now" in x]
    with mock.patch("transformers.utils.chat_template_utils.datetime") as clock:
        clock.now.return_value = date(2099, 1, 1)
        assert dated and not any("2099" in x.text(CHAT[1:2], True) for x in dated)

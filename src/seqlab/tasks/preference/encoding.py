"""From a prompt and its two replies, as texts or as conversations, to tokens. They are trl's."""

from itertools import takewhile
from typing import Any

from seqlab.data.examples import Context
from seqlab.tasks.chat_replies import Replies
from seqlab.tasks.conversations import as_messages, check_roles
from seqlab.tasks.likelihoods import open_ended
from seqlab.tasks.preference.fields import SIDES


def encode_row(row: dict[str, Any], context: Context) -> dict[str, Any]:
    """`chosen` is the prompt and that reply, and `chosen_length` counts the reply's tokens."""
    prompt, replies = row["prompt"], [row[side] for side in SIDES if side in row]
    if row.get("pair"):
        if not isinstance(prompt, str):
            raise ValueError("has a second text beside a conversation")
        prompt += f"\n\n{row['pair']}"
    is_chat = context.settings["chat"] or any(isinstance(x, list) for x in [prompt, *replies])
    prompt_ids, *wholes = (_conversations if is_chat else _texts)(prompt, replies, context)

    # A token may span the end of the prompt and the start of a reply. It then counts as reply.
    agree = (len(set(tokens)) == 1 for tokens in zip(prompt_ids, *wholes, strict=False))
    shared = max(sum(takewhile(bool, agree)), 1)
    window = context.max_source_length or 2 * max(map(len, [prompt_ids, *wholes]))
    # The prompt loses its start, down to half of the window, and then the replies their ends.
    longest = max(map(len, wholes), default=0)
    first = max(min(longest - window, shared - window // 2), 0)
    example: dict[str, Any] = {"prompt": prompt_ids[-(window // 2) :], "is_chat": is_chat}
    for side, whole in zip(SIDES, wholes, strict=False):
        example[side] = whole[first : first + window]
        example[f"{side}_length"] = len(example[side]) - (shared - first)
    is_cut = longest > window or len(prompt_ids) > window // 2
    is_tie = example.get("chosen") == example.get("rejected")
    is_cut_to_a_tie = is_tie and wholes[:1] != wholes[1:]
    return example | {"is_cut": is_cut, "is_tie": is_tie, "is_cut_to_a_tie": is_cut_to_a_tie}


def _texts(prompt: str, replies: list[str], context: Context) -> list[list[int]]:
    prompt += context.settings["separator"]
    prompt_ids, *wholes = open_ended([prompt, *(prompt + x for x in replies)], context)
    return [prompt_ids, *([*ids, context.settings["end_id"]] for ids in wholes)]


def _conversations(prompt: Any, replies: list[Any], context: Context) -> list[list[int]]:
    start, wholes = as_messages(prompt, "user"), []
    for reply in replies:
        messages = as_messages(reply, "assistant")
        wholes.append(start + messages if messages[0]["role"] == "assistant" else messages)
    if any(x[0]["role"] != "assistant" for x in replies if isinstance(x, list)):
        start = wholes[0][:-1]
    for messages in start, *wholes:
        try:
            check_roles(messages or [{"role": "nobody"}])
        except ValueError as error:
            raise ValueError(f"is no conversation, since {error}") from error
    if (
        start[-1]["role"] not in ("user", "tool")
        or any(x[-1]["role"] != "assistant" for x in wholes)
        or any(x[:-1] != start for x in wholes)
    ):
        raise ValueError("needs one prompt that ends with the user, and one message in each reply")
    template = Replies(context.preprocessor)
    pairs = (template.prompt_and_reply(x, with_rest=True) for x in wholes)
    return [template.prompt_ids(start), *(ids + reply for ids, reply in pairs)]

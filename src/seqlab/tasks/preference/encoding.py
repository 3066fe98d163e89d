"""From a prompt and its two replies, as texts or as conversations, to tokens. They are trl's."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from seqlab.data.examples import Context
from seqlab.data.fields import Role
from seqlab.tasks.conversations import ChatTemplate, TextOrMessages, as_messages, check_roles
from seqlab.tasks.likelihoods import open_ended

SIDES = "chosen", "rejected"


@dataclass(frozen=True)
class Reply(TextOrMessages):
    """A text, the assistant's message, or the whole conversation that ends with that message."""

    role: Role = "reference"

    def learn(self, values: Iterable[Any]) -> bool:
        """Whether they are messages. A new prompt then goes through the template too."""
        return any(isinstance(value, list) for value in values)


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
    return example | {"is_cut": is_cut, "is_tie": wholes[:1] == wholes[1:]}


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
    if start[-1]["role"] != "user" or any(x[:-1] != start for x in wholes):
        raise ValueError("needs one prompt that ends with the user, and one message in each reply")
    template = ChatTemplate(context.preprocessor)
    return [template.ids(x) for x in [start, *wholes]]

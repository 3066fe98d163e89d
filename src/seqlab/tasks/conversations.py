"""Conversations as files have them, read into the messages that chat templates take."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from seqlab.data.fields import Text
from seqlab.data.lists import written_value

log = logging.getLogger(__name__)

# A role and its content. It may have REASONING, tool_calls, a weight of 0, and a tool's name and
# tool_call_id. A conversation's first message holds its tools.
Message = dict[str, Any]
Conversation = list[Message]

REASONING = "reasoning_content"
REASONING_KEYS = REASONING, "thinking", "reasoning"  # templates and files differ
THINK, END_THINK = "<think>", "</think>"
NOT_MESSAGES = "a list of messages is needed, each with a role and a text as content"
OTHER_ROLES = {"human": "user", "gpt": "assistant", "function": "tool", "ipython": "tool"}
NEXT_ROLES = {  # the first of each is the usual one
    None: ["user", "system", "developer"],
    "system": ["user", "developer"],
    "developer": ["user"],
    "user": ["assistant"],
    "assistant": ["user", "tool"],
    "tool": ["assistant", "tool", "user"],
}


@dataclass(frozen=True)
class TextOrMessages(Text):
    nested = is_written = is_exact = True

    def parse(self, cell: Any) -> Any:
        found = written_value(cell)
        found = [found] if isinstance(found, Mapping) else found
        is_list = isinstance(found, list) and found and all(isinstance(x, Mapping) for x in found)
        if is_list and ("role" in found[0] or {"from", "value"} <= found[0].keys()):
            return [*map(read_message, found)]
        if not isinstance(cell, str):
            raise ValueError(NOT_MESSAGES)
        return cell

    def texts(self, value: Any) -> list[str]:
        return [value] if isinstance(value, str) else [x for y in value for x in texts_of(y)]

    def as_text(self, value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def read_message(given: Mapping[str, Any]) -> Message:
    """A key without a value is left out, since Parquet gives each message the keys of all."""
    rest = {key: x for key, x in given.items() if x not in (None, "", [], {})}
    role, content = rest.pop("role", None) or rest.pop("from", None), _content(given)
    if not isinstance(role, str):
        raise ValueError(NOT_MESSAGES)
    role = role.strip().lower()
    message: Message = {"role": OTHER_ROLES.get(role, role), "content": content}
    weight = rest.pop("weight", 1)
    if message["role"] == "assistant":
        if weight not in (0, 1):
            raise ValueError(f"a message's weight is 0 or 1, not {weight!r}")
        message |= {} if weight else {"weight": 0}
        if key := next((key for key in REASONING_KEYS if isinstance(rest.get(key), str)), None):
            message[REASONING] = rest.pop(key)
        if calls := rest.pop("tool_calls", None) or rest.pop("function_call", None):
            message["tool_calls"] = [
                *map(_tool_call, calls if isinstance(calls, list) else [calls])
            ]
    if message["role"] == "tool":
        message |= {key: rest.pop(key) for key in ("name", "tool_call_id") if key in rest}
    for key in rest.keys() - {"content", "value"}:
        warn_once(f"The key {key!r} in messages of the {message['role']} is not read.")
    return message


def _content(message: Mapping[str, Any]) -> str:
    content = message.get("content", message.get("value"))
    if content is None and any(map(message.get, ["tool_calls", "function_call"])):
        return ""
    if isinstance(content, list):  # of parts, which may be images
        texts = [x.get("text") if isinstance(x, Mapping) else None for x in content]
        content = "".join(map(str, texts)) if all(isinstance(x, str) for x in texts) else None
    if not isinstance(content, str):
        raise ValueError(NOT_MESSAGES)
    return content


def _tool_call(call: Any) -> dict[str, Any]:
    """OpenAI's layout has the arguments as JSON, and templates take them as an object."""
    function = call.get("function", call) if isinstance(call, Mapping) else None
    if not (isinstance(function, Mapping) and isinstance(function.get("name"), str)):
        raise ValueError("each tool call needs the name of a function")
    arguments: Any = function.get("arguments") or {}
    with suppress(ValueError, TypeError):
        arguments = json.loads(arguments)
    named = {"type": "function", "function": {"name": function["name"], "arguments": arguments}}
    return named | ({"id": call["id"]} if call.get("id") else {})


@cache
def warn_once(message: str) -> None:
    log.warning(message)


def with_system_and_tools(messages: Conversation, row: Mapping[str, Any]) -> Conversation:
    """From the row's columns of those names."""
    if system := row.get("system"):
        if not isinstance(system, str):
            raise ValueError("has no text in its system column")
        if messages[0]["role"] != "system":
            messages = [*as_messages(system, "system"), *messages]
        if messages[0]["content"].strip() != system.strip():
            raise ValueError("has one system message in its conversation, and another in a column")
    if tools := written_value(row.get("tools")):
        if not (isinstance(tools, list) and all(isinstance(x, Mapping) for x in tools)):
            raise ValueError("has no list of JSON schemas in its tools column")
        messages = [messages[0] | {"tools": tools}, *messages[1:]]
    return messages


def as_messages(value: str | Conversation, role: str) -> Conversation:
    return [{"role": role, "content": value}] if isinstance(value, str) else value


def check_roles(messages: Conversation) -> None:
    previous = None
    for number, role in enumerate((message["role"] for message in messages), 1):
        if role not in NEXT_ROLES[previous]:
            due = NEXT_ROLES[previous][0]
            raise ValueError(f"message {number} has the role {role!r}, not {due!r}")
        previous = role


def texts_of(message: Message) -> list[str]:
    calls = [json.dumps(x["function"], ensure_ascii=False) for x in message.get("tool_calls", [])]
    return [*filter(None, [message.get(REASONING)]), *calls, message["content"]]


def reasoning_and_answer(text: str) -> tuple[str, str]:
    """For a reply that has its reasoning first. The prompt may hold the tag that opens it."""
    reasoning, is_closed, answer = text.partition(END_THINK)
    if not is_closed:
        return "", text
    return reasoning.lstrip().removeprefix(THINK).strip(), answer.lstrip()


def with_reasoning_apart(answer: dict[str, Any]) -> dict[str, Any]:
    """For a reply that the model has written, so that metrics compare its answer alone."""
    reasoning, text = reasoning_and_answer(answer["prediction"])
    return answer | {"prediction": text} | ({"reasoning": reasoning} if reasoning else {})

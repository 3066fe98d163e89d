"""The tokens of a reply: what the model has to write after its template's generation prompt.

Most templates render a conversation that ends with a reply as that prompt and then the reply. For
the others, we find where the template puts a text by rendering a placeholder.
"""

import json
import re
import secrets
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError
from seqlab.tasks.chat_template import ChatTemplate, template_in
from seqlab.tasks.conversations import (
    END_THINK,
    REASONING,
    REASONING_KEYS,
    THINK,
    Conversation,
    Message,
    as_messages,
    reasoning_and_answer,
)

_PLACEHOLDER = secrets.token_hex(8)
_EXCHANGE = as_messages("a", "user") + as_messages(_PLACEHOLDER, "assistant")


class Ending(NamedTuple):
    """What a template writes after the content of a conversation's last reply."""

    token: str | None  # that ends the reply. GLM's has none, and the next turn's first ends it.
    rest: str  # after that token


class Replies(ChatTemplate):
    def prompt_and_reply(
        self, messages: Conversation, with_rest: bool = False
    ) -> tuple[list[int], list[int]]:
        """For the last message. `with_rest` keeps what follows its end token, as a line break."""
        *before, message = self.escaped(messages)
        prompt = self.text(before, with_generation_prompt=True)
        self._check_nothing_is_left_out(before, prompt)
        reply = self._ended(self._written(before, message, prompt), message, with_rest)
        # No token reaches across a special one, so the prompt before its last does not matter.
        start = prompt[max((x.start() for x in self.special.finditer(prompt)), default=0) :]
        first, whole = self.ids(start), self.ids(start + reply)
        if whole[: len(first)] != first:  # a token spans the two, and the model cannot write it
            first, whole = self.ids(self.end_token), self.ids(self.end_token + reply)
        return self.ids(prompt), whole[len(first) :]

    @cached_property
    def end_token(self) -> str:
        """It ends a reply, and need not be the one that ends a document."""
        return self._ending.token or self.special.findall(self._start_of_turn("user"))[-1]

    @property
    def end_id(self) -> int:
        return self.ids(self.end_token)[-1]

    def _check_nothing_is_left_out(self, messages: Conversation, prompt: str) -> None:
        """Of the messages since the last reply. A template may shorten earlier ones on purpose."""
        roles = ["assistant", *(message["role"] for message in messages)]
        for number in range(len(messages) - roles[::-1].index("assistant"), len(messages)):
            if messages[number]["content"].strip() not in prompt:  # it may be escaped
                marked = [
                    x | {"content": _PLACEHOLDER} if x is messages[number] else x for x in messages
                ]
                if _PLACEHOLDER not in self.text(marked, with_generation_prompt=True):
                    raise ValueError(
                        f"has message {number + 1} with the role {roles[number + 1]!r}, which the "
                        "model's chat template leaves out"
                    )
        if messages[0].get("tools") and "assistant" not in roles[1:]:
            without = [messages[0] | {"tools": None}, *messages[1:]]
            if prompt == self.text(without, with_generation_prompt=True):
                raise ValueError(
                    "has tools, which the model's chat template leaves out "
                    "(+data.tools_column=null reads none)"
                )

    def _written(self, before: Conversation, message: Message, prompt: str) -> str:
        """The first of the candidates that follows the prompt, and has all parts of the message."""
        reasoning, answer = message.get(REASONING, ""), message["content"]
        if not reasoning and (answer.lstrip().startswith(THINK) or _opens_reasoning(prompt)):
            reasoning, answer = reasoning_and_answer(answer)
        calls = [call["function"]["name"] for call in message.get("tool_calls", [])]
        opening, closing = (THINK, END_THINK) if _opens_reasoning(prompt) else ("", "")
        for context, start in self._contexts(before, prompt):
            for whole in self._candidates(context, message, start, reasoning, answer):
                reply = whole[len(start) :]
                is_whole = _has(reply, reasoning, closing, answer) and _has(reply, *calls)
                turn, own = opening + reply, reasoning + answer
                has_two_blocks = any(turn.count(x) > own.count(x) + 1 for x in (THINK, END_THINK))
                if whole.startswith(start) and is_whole and not has_two_blocks:
                    return reply
        if calls:
            parts = "tool calls beside a text" if answer or reasoning else "tool calls"
            raise ValueError(f"has a reply with {parts}, which the chat template does not write")
        if reasoning:
            switch = "enable_thinking" if "enable_thinking" in self.source else "thinking"
            raise ValueError(
                "has a reply with reasoning, and the chat template's generation prompt leaves no "
                f"place for it (+chat_template_kwargs.{switch}=true may make one)"
            )
        raise ValueError("has a reply that the model's chat template leaves out or rewrites")

    def _contexts(self, before: Conversation, prompt: str) -> Iterator[tuple[Conversation, str]]:
        """The messages to render the reply after, with their prompt: the real ones, or a dummy.

        A template may rewrite earlier turns once a reply follows, and then only the dummy fits.
        """
        yield before, prompt
        alone = as_messages(_PLACEHOLDER[::-1], "user")
        start = self.text(alone, with_generation_prompt=True)
        if prompt.endswith(start.rpartition(_PLACEHOLDER[::-1])[2]):
            yield alone, start

    def _candidates(
        self, before: Conversation, message: Message, prompt: str, reasoning: str, answer: str
    ) -> Iterator[str]:
        """Texts of the whole conversation, from the template's own to those that we complete."""
        if reasoning and prompt.rstrip().endswith(END_THINK):
            return
        yield self.text([*before, message])
        bare = {key: x for key, x in message.items() if key != REASONING} | {"content": answer}
        for key in REASONING_KEYS:  # with a placeholder, it shows how to close an empty block
            whole = self.text([*before, bare | {key: reasoning or _PLACEHOLDER}])
            yield whole.replace(_PLACEHOLDER, "")
        head = self.text([*before, _EXCHANGE[-1]]).partition(_PLACEHOLDER)[0]
        if not (whole := self.text([*before, bare])).startswith(head):
            return
        if _opens_reasoning(prompt):
            yield f"{prompt}{reasoning}\n{END_THINK}\n\n{whole[len(head) :]}"
        elif reasoning:
            yield f"{head}{THINK}\n{reasoning}\n{END_THINK}\n\n{whole[len(head) :]}"
        else:  # the prompt has more than a past reply has, such as an empty block of reasoning
            yield prompt + whole[len(head) :]

    def _ended(self, reply: str, message: Message, with_rest: bool) -> str:
        token, rest = self._ending
        if token is None:
            next_role = "tool" if message.get("tool_calls") else "user"
            return reply.removesuffix(rest) + self._start_of_turn(next_role)
        return reply if with_rest else reply.removesuffix(rest)

    @cached_property
    def _ending(self) -> Ending:
        """A token that the model's makers stop at, if there is one, or else a special token."""
        tail = self.text(_EXCHANGE).partition(_PLACEHOLDER)[2]
        stops = map(self.preprocessor.tokenizer.id_to_token, _stop_ids(self.preprocessor.hub_files))
        names = "|".join(re.escape(x) for x in [self.tokens["eos_token"], *stops] if x)
        special = [*self.special.finditer(tail)]
        if self.special.sub("", tail).strip():  # then the later ones start the next turn
            del special[1:]
        found = re.search(names, tail) or next(reversed(special), None)
        return Ending(found[0], tail[found.end() :]) if found else Ending(None, tail)

    def _start_of_turn(self, role: str) -> str:
        """From a reply's content to the first special token of the turn that follows."""
        following = self.text([*_EXCHANGE, *as_messages(_PLACEHOLDER, role)]).split(_PLACEHOLDER)
        if len(following) != 3 or not (found := self.special.search(following[1])):
            raise InputError(
                "The model's chat template does not end each of the assistant's messages with a "
                "special token: put another chat_template.jinja into a copy of the model's folder."
            )
        return following[1][: found.end()]


def exported_chat_files(config: Mapping[str, Any], files: Mapping[str, Any]) -> dict[str, Any]:
    """The template with the run's arguments as defaults, and settings that stop after a reply."""
    tokenizer = Tokenizer.from_str(json.dumps(files["tokenizer.json"]))
    arguments = config.get("chat_template_kwargs")
    replies = Replies(Preprocessor(tokenizer, hub_files=files, chat_template_kwargs=arguments))
    added: dict[str, Any] = {}
    if defaults := replies.arguments.items():
        lines = (f"{{% set {name} = {name} | default({x!r}) +%}}" for name, x in defaults)
        added["chat_template.jinja"] = "".join(lines) + replies.source
    if template_in(files) and replies.end_id not in (stops := _stop_ids(files)):
        settings = files["generation_config.json"] | {"eos_token_id": [*stops, replies.end_id]}
        added["generation_config.json"] = settings
    return added


def _stop_ids(files: Mapping[str, Any]) -> list[int]:
    settings = files.get("generation_config.json") or files.get("config.json", {})
    stops = settings.get("eos_token_id")
    return stops if isinstance(stops, list) else [] if stops is None else [stops]


def _opens_reasoning(prompt: str) -> bool:
    return prompt.rstrip().endswith(THINK)


def _has(text: str, *parts: str) -> bool:
    """Whether it has the parts in this order. Templates trim and join white space."""
    text = "".join(text.split())
    for part in ("".join(x.split()) for x in parts):
        if (start := text.find(part)) < 0:
            return False
        text = text[start + len(part) :]
    return True

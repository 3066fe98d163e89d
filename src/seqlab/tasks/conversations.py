"""Conversations: the field that reads them, and the model's template, which makes them tokens."""

import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer, models

from seqlab.data.fields import Text
from seqlab.data.lists import written_value
from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError

Conversation = list[dict[str, str]]  # messages, each with a role and its content

# For a model that has no template of its own.
PLAIN_TEMPLATE = (
    "{% for message in messages %}{{ message.role + ':\\n' + message.content + eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}{{ 'assistant:\\n' }}{% endif %}"
)
_UNUSED, _BLANK = secrets.token_hex(8), secrets.token_hex(8)  # texts that no message holds


@dataclass(frozen=True)
class TextOrMessages(Text):
    nested = is_written = is_exact = True

    def parse(self, cell: Any) -> Any:
        found = written_value(cell)
        is_list = isinstance(found, list) and found and all(isinstance(x, Mapping) for x in found)
        if isinstance(cell, str) and not (is_list and "role" in found[0]):
            return cell
        keys = "role", "content"
        if not (is_list and all(isinstance(x.get(key), str) for x in found for key in keys)):
            raise ValueError("a list of messages is needed, each with a role and a text as content")
        if any(message.get("tool_calls") for message in found):
            raise ValueError("tool_calls cannot be read, so write them into the content")
        return [{"role": x["role"].strip().lower(), "content": x["content"]} for x in found]

    def texts(self, value: Any) -> list[str]:
        return [value] if isinstance(value, str) else [x["content"] for x in value]

    def as_text(self, value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_messages(value: str | Conversation, role: str) -> Conversation:
    return [{"role": role, "content": value}] if isinstance(value, str) else value


def check_roles(messages: Conversation) -> None:
    first = int(messages[0]["role"] == "system")
    for number, message in enumerate(messages[first:], first):
        if message["role"] != (due := ["user", "assistant"][(number - first) % 2]):
            raise ValueError(f"message {number + 1} has the role {message['role']!r}, not {due!r}")


class ChatTemplate:
    def __init__(self, preprocessor: Preprocessor) -> None:
        if preprocessor.prefix:
            raise InputError("A conversation has no place for prefix=: write a system message.")
        self.preprocessor, files = preprocessor, preprocessor.hub_files
        self.source = template_in(files) or PLAIN_TEMPLATE
        settings = files.get("special_tokens_map.json", {}) | files.get("tokenizer_config.json", {})
        named = {key: x["content"] if _is_token(x) else x for key, x in settings.items()}
        self.tokens = {key: x for key, x in named.items() if key.endswith("_token") and x}
        if "eos_token" not in self.tokens:
            self.tokens["eos_token"] = preprocessor.tokenizer.id_to_token(preprocessor.end_id)

    def ids(self, messages: Conversation) -> list[int]:
        """If the last message is not the assistant's, they end where its reply has to start."""
        return list(self._encoded(self._text(messages)).ids)

    def ids_and_replies(self, messages: Conversation) -> tuple[list[int], list[bool]]:
        """Also says of each token whether it is in an assistant's message, or is its end token.

        A template need not mark those: we render it again with a blank for each, and compare.
        """
        blanked = [x | {"content": _BLANK} if x["role"] == "assistant" else x for x in messages]
        text, (first, *fixed) = self._text(messages), self._text(blanked).split(_BLANK)
        special = "|".join(map(re.escape, self.preprocessor.for_text.names.values()))
        in_reply, start = bytearray(len(text)), len(first)
        for after in fixed:
            stop, end = text.find(after, start), re.match(rf"\s*({special})", after)
            if not (text.startswith(first) and stop >= 0 and end and end[1]):
                raise InputError(
                    "The model's chat template does not end each of the assistant's messages with "
                    "a special token, or rewrites them: put another chat_template.jinja into a "
                    "copy of the model's folder."
                )
            in_reply[start : stop + end.end()] = b"\1" * (stop + end.end() - start)
            start = stop + len(after)
        encoding = self._encoded(text)
        return encoding.ids, [any(in_reply[a : max(b, a + 1)]) for a, b in encoding.offsets]

    @property
    def end_id(self) -> int:
        """The token that ends a reply, which need not be the one that ends a document."""
        ids, in_reply = self.ids_and_replies(
            as_messages("a", "user") + as_messages("b", "assistant")
        )
        return [token for token, counts in zip(ids, in_reply, strict=True) if counts][-1]

    def _text(self, messages: Conversation) -> str:
        """For `preprocessor.for_text`. A special token that a message spells stays text."""
        for_text = self.preprocessor.for_text
        for name in () if self.preprocessor.special_tokens_in_text else for_text.names:
            broken = name[0] + _UNUSED + name[1:]
            messages = [x | {"content": x["content"].replace(name, broken)} for x in messages]
        options = {"add_generation_prompt": messages[-1]["role"] != "assistant", **self.tokens}
        try:
            text = _renderer()(messages, chat_template=self.source, tokenize=False, **options)
        except TemplateError as error:
            raise InputError(f"The model's chat template refuses a row: {error}.") from error
        return for_text.with_special([text], for_text.names)[0].replace(_UNUSED, "")

    def _encoded(self, text: str) -> Any:
        return self.preprocessor.for_text.tokenizer.encode(text, add_special_tokens=False)


def template_in(files: Mapping[str, Any]) -> str | None:
    older = files.get("tokenizer_config.json", {}).get("chat_template")
    if isinstance(older, list):
        older = next((x["template"] for x in older if x["name"] == "default"), None)
    return files.get("chat_template.jinja") or older


def template_to_export(files: Mapping[str, Any]) -> dict[str, str]:
    return {} if template_in(files) else {"chat_template.jinja": PLAIN_TEMPLATE}


def _is_token(setting: Any) -> bool:
    return isinstance(setting, dict) and "content" in setting


@cache
def _renderer() -> Any:
    from transformers import PreTrainedTokenizerFast  # slow, and plain texts do without

    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE())).apply_chat_template

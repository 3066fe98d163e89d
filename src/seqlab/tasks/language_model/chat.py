"""Conversations for a language model. The loss covers each reply and its end token."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from seqlab.data.batch import Row
from seqlab.data.preprocess import Preprocessor
from seqlab.tasks.conversations import (
    ChatTemplate,
    Conversation,
    TextOrMessages,
    as_messages,
    check_roles,
)
from seqlab.tasks.language_model.documents import Continuation


@dataclass(frozen=True)
class Messages(TextOrMessages):
    """Never cut. The model's prediction takes the place of a final message of the assistant."""

    optional: bool = True
    needs_reply: bool = True

    def parse(self, cell: Any) -> Conversation:
        check_roles(messages := as_messages(super().parse(cell), "user"))
        replies = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
        if self.needs_reply and not replies:
            raise ValueError("a list of messages is needed, with a reply of the role 'assistant'")
        return messages[: replies[-1] + 1] if self.needs_reply else messages

    def for_new_inputs(self) -> "Messages":
        return replace(self, needs_reply=False)

    def as_text(self, value: Conversation) -> str:
        return super().as_text(_prompt_of(value))

    def tokenise(self, texts: list[Any], preprocessor: Preprocessor) -> tuple[list[Any], ...]:
        template, rows = ChatTemplate(preprocessor), []
        for messages in texts:
            replies = [x["content"] for x in messages if x["role"] == "assistant"]
            ids, in_reply = template.ids_and_replies(messages)
            sizes = Continuation().tokenise(replies, preprocessor)[2]
            rows.append((ids, False, sum(sizes), in_reply, template.ids(_prompt_of(messages))))
        return tuple(map(list, zip(*rows, strict=True)))

    def cache_types(self, name: str) -> dict[str, pa.DataType]:
        own = {"bytes": pa.int32(), "scored": pa.list_(pa.bool_()), "prompt": pa.list_(pa.int32())}
        return super().cache_types(name) | {f"{name}_{part}": x for part, x in own.items()}


def chat_windows(row: Row, window: int) -> Iterator[tuple[list[int], list[bool]]]:
    """As `Layout.windows`. One without a token of a reply is left out, unless it is the first."""
    ids, scored = row["messages_ids"].tolist(), row["messages_scored"].tolist()
    for first in range(0, len(ids) - 1, window):
        part = slice(first, first + window + 1)
        if not first or any(scored[part][1:]):
            yield ids[part], scored[part]


def _prompt_of(messages: Conversation) -> Conversation:
    return messages[:-1] if messages[-1]["role"] == "assistant" else messages

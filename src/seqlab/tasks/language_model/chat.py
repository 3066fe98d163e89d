"""Conversations for a language model. The loss covers each reply and its end token."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import pyarrow as pa

from seqlab.data.batch import Row
from seqlab.data.fields import RowError
from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError
from seqlab.tasks.chat_replies import Replies
from seqlab.tasks.conversations import (
    Conversation,
    TextOrMessages,
    as_messages,
    check_roles,
    texts_of,
    with_system_and_tools,
)
from seqlab.tasks.language_model.documents import Continuation

Scored = tuple[list[int], list[bool]]  # tokens, and whether the loss covers each


@dataclass(frozen=True)
class Messages(TextOrMessages):
    """Never cut. The model's prediction takes the place of a final message of the assistant."""

    optional: bool = True
    needs_reply: bool = True

    beside = "system", "tools"

    def parse(self, cell: Any) -> Conversation:
        check_roles(messages := as_messages(super().parse(cell), "user"))
        if self.needs_reply and not (replies := _scored_replies(messages)):
            raise ValueError(
                "a list of messages is needed, with a reply of the role 'assistant' whose weight "
                "is not 0"
            )
        return messages[: replies[-1] + 1] if self.needs_reply else messages

    def parse_in_row(self, value: Conversation, row: Mapping[str, Any]) -> Conversation:
        return with_system_and_tools(value, row)

    def for_new_inputs(self) -> "Messages":
        return replace(self, needs_reply=False)

    def as_text(self, value: Conversation) -> str:
        return super().as_text(_prompt_of(value))

    def tokenise(self, texts: list[Any], preprocessor: Preprocessor) -> tuple[list[Any], ...]:
        template, rows = Replies(preprocessor), list[tuple[Any, ...]]()
        for messages in texts:
            try:
                prompt = template.prompt_ids(_prompt_of(messages))
                examples = chat_examples(messages, template) if self.needs_reply else []
            except InputError:
                raise
            except ValueError as error:
                raise RowError(error, len(rows)) from error
            examples = examples or [(prompt, [False] * len(prompt))]
            ids, scored = (
                [x for part in parts for x in part] for parts in zip(*examples, strict=True)
            )
            written = [x for i in _scored_replies(messages) for x in texts_of(messages[i])]
            size = sum(Continuation().tokenise(written, preprocessor)[2])
            rows.append((ids, False, size, scored, [len(x) for x, _ in examples], prompt))
        return tuple(map(list, zip(*rows, strict=True)))

    def cache_types(self, name: str) -> dict[str, pa.DataType]:
        """The ids are those of all examples, one after the other, whose lengths are `sizes`."""
        own = {"bytes": pa.int32(), "scored": pa.list_(pa.bool_())}
        own |= dict.fromkeys(["sizes", "prompt"], pa.list_(pa.int32()))
        return super().cache_types(name) | {f"{name}_{part}": x for part, x in own.items()}


def chat_examples(messages: Conversation, template: Replies) -> list[Scored]:
    """A reply starts a new example if its prompt does not go on from the reply before it."""
    examples = list[Scored]()
    for number in _scored_replies(messages):
        prompt, reply = template.prompt_and_reply(messages[: number + 1])
        goes_on = examples and prompt[: len(examples[-1][0])] == examples[-1][0]
        scored = examples.pop()[1] if goes_on else []
        scored += [False] * (len(prompt) - len(scored)) + [True] * len(reply)
        examples.append((prompt + reply, scored))
    return examples


def chat_windows(row: Row, window: int) -> Iterator[Scored]:
    """As `Layout.windows`. One without a token of a reply is left out, unless it is the first."""
    ids, scored, sizes = (row[f"messages_{x}"].tolist() for x in ("ids", "scored", "sizes"))
    for start, stop in pairwise([0, *accumulate(sizes)]):
        for first in range(start, stop - 1, window):
            part = slice(first, min(first + window + 1, stop))
            if not first or any(scored[part][1:]):
                yield ids[part], scored[part]


def _scored_replies(messages: Conversation) -> list[int]:
    return [i for i, x in enumerate(messages) if x["role"] == "assistant" and x.get("weight", 1)]


def _prompt_of(messages: Conversation) -> Conversation:
    return messages[:-1] if messages[-1]["role"] == "assistant" else messages

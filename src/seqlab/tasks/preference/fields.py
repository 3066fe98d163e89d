"""A prompt and its two replies, in the layouts in which they are published."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from seqlab.data.fields import Role
from seqlab.tasks.conversations import (
    TextOrMessages,
    as_messages,
    warn_once,
    with_system_and_tools,
)

SIDES = "chosen", "rejected"


class SharedStart(str):
    """A prompt that the replies of its row still start with."""


@dataclass(frozen=True)
class Prompt(TextOrMessages):
    """Without a column of its own, it is what the two replies start with, as in trl."""

    may_lack: bool = field(default=True, kw_only=True)
    chat: bool = False  # whether a text is the user's message

    beside = "system", "tools"

    def parse(self, cell: Any) -> Any:
        return None if cell is None and self.may_lack else super().parse(cell)

    def parse_in_row(self, value: Any, row: Mapping[str, Any]) -> Any:
        replies = [row[side] for side in SIDES if side in row]
        value = _shared_start(replies) if value is None else value
        if not any(row.get(name) for name in self.beside):
            return value
        if self.chat or any(isinstance(x, list) for x in [value, *replies]):
            return with_system_and_tools(as_messages(value, "user"), row)
        warn_once("The system and tools columns are not read for texts: set task.chat=true.")
        return value

    def for_new_inputs(self) -> "Prompt":
        return replace(self, may_lack=False)


@dataclass(frozen=True)
class Reply(TextOrMessages):
    """A text, the assistant's message, or the whole conversation that ends with that message."""

    role: Role = "reference"

    def parse_in_row(self, value: Any, row: Mapping[str, Any]) -> Any:
        if isinstance(prompt := row.get("prompt"), SharedStart):
            return value[len(prompt) :]
        is_whole = isinstance(value, list) and value[0]["role"] != "assistant"
        return with_system_and_tools(value, row) if is_whole else value

    def learn(self, values: Iterable[Any]) -> bool:
        """Whether they are messages. A new prompt then goes through the template too."""
        return any(isinstance(value, list) for value in values)


def _shared_start(replies: list[Any]) -> Any:
    if [*map(type, replies)] == [list, list] and replies[0][:-1]:
        return replies[0][:-1]  # that the other has the same is checked with the roles
    if [*map(type, replies)] == [str, str]:
        size = sum(takewhile(bool, map(str.__eq__, *replies)))
        start = replies[0][:size]
        # A few equal letters are chance. Chinese has no spaces, and three bytes for a character.
        if " " in start.lstrip() or len(start.encode()) >= 12:
            return SharedStart(start.removesuffix(" "))
    raise ValueError(
        "has no prompt, and its replies do not start with one (+data.prompt_column= names a column)"
    )

"""search.stop: strings that end a text. The search knows tokens, and this knows their text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Stops:
    strings: Sequence[str]
    decode: Callable[[list[int]], str]

    def is_in(self, tokens: list[int]) -> bool:
        """Asked after each new token. Most texts are ruled out by their last few tokens."""
        most = max(len(string.encode()) for string in self.strings)  # a token is at least a byte
        parts = tokens[-most - 1 :], tokens
        return all(any(x in text for x in self.strings) for text in map(self.decode, parts))


def until_stop(text: str, strings: Sequence[str] | None) -> str:
    """What comes before the first of them."""
    return text[: min((text.index(x) for x in strings or () if x in text), default=len(text))]

"""From text to token ids, the same way in training, evaluation and prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from tokenizers import Tokenizer

from seqlab.errors import InputError


@dataclass(frozen=True)
class Preprocessor:
    tokenizer: Tokenizer
    prefix: str = ""
    max_source_length: int | None = None  # in tokens, with the prefix and the special tokens
    max_target_length: int | None = None

    def __post_init__(self) -> None:
        for name, fixed in ("max_source_length", self.prefix), ("max_target_length", ""):
            limit, taken = getattr(self, name), len(self.tokenizer.encode(fixed.rstrip()))
            if limit is not None and limit <= taken:
                raise InputError(
                    f"{name}={limit} leaves no room for text: make it more than {taken}."
                )

    @property
    def end_id(self) -> int:
        """The special token that closes every text."""
        special = self.tokenizer.encode("").ids
        if not special:
            raise InputError("This tokenizer adds no end token, and a decoder needs one.")
        return special[-1]

    def sources(self, texts: Sequence[str]) -> tuple[list[list[int]], list[bool]]:
        """Each text's ids, and whether it had to be cut."""
        return self._encode([self.prefix + text for text in texts], self.max_source_length)

    def targets(self, texts: Sequence[str]) -> tuple[list[list[int]], list[bool]]:
        return self._encode(list(texts), self.max_target_length)

    def _encode(self, texts: list[str], limit: int | None) -> tuple[list[list[int]], list[bool]]:
        rows = [encoding.ids for encoding in self.tokenizer.encode_batch_fast(texts)]
        cut = [limit is not None and len(ids) > limit for ids in rows]
        # BERT and T5 close a text with one token, mBART with two and GPT-2 with none.
        closing = sum(takewhile(bool, reversed(self.tokenizer.encode("a").special_tokens_mask)))
        for ids, too_long in zip(rows, cut, strict=True):
            if too_long and limit is not None:
                del ids[limit - closing : len(ids) - closing]
        return rows, cut

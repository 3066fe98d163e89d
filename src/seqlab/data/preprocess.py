"""From text to token ids, the same way in training, evaluation and prediction."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any

from tokenizers import Tokenizer

from seqlab.contracts import ReadsPairs, implements
from seqlab.data.special_tokens import TextTokenizer
from seqlab.errors import InputError
from seqlab.settings.instantiate import parameters

Text = str | tuple[str, str]  # one text, or a pair for a classifier
END_TOKENS = "<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"  # for a tokenizer that adds none
UNKNOWN_TOKENS = "<unk>", "[UNK]"
MOST_TOKENS = 32_768  # of a text that a decoder or a tagger takes in one piece


@dataclass(frozen=True)
class Preprocessor:
    tokenizer: Tokenizer
    prefix: str = ""
    max_source_length: int | None = None  # in tokens, with the prefix and the special tokens
    max_target_length: int | None = None
    refuse_above: int | None = None  # tokens, where the length above is null
    special_tokens_in_text: bool = False  # if not, a "[SEP]" in a text is text
    markers: tuple[str, ...] = ()  # special tokens that a text may hold in any case, as "[MASK]"
    hub_files: Mapping[str, Any] = field(default_factory=dict)  # such as a chat template
    chat_template_kwargs: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        for name, fixed in ("max_source_length", self.prefix), ("max_target_length", ""):
            limit, taken = getattr(self, name), len(self.tokenizer.encode(fixed.rstrip()))
            if limit is not None and limit <= taken:
                raise InputError(
                    f"{name}={limit} leaves no room for text: make it more than {taken}."
                )

    @property
    def key(self) -> dict[str, Any]:
        """For a cache: all that the ids of a text depend on."""
        settings = {name: getattr(self, name) for name in Preprocessor.__annotations__}
        return settings | {"tokenizer": self.tokenizer.to_str()}

    @property
    def end_id(self) -> int:
        """The special token that closes every text."""
        named = (self.tokenizer.token_to_id(name) for name in END_TOKENS)
        if not (found := self.special_ids[1][-1:] or [x for x in named if x is not None]):
            raise InputError("This tokenizer adds no end token, and a decoder needs one.")
        return found[0]

    @property
    def special_ids(self) -> tuple[list[int], list[int]]:
        """The tokens that the tokenizer puts before a text, and those after it."""
        encoding = self.tokenizer.encode("a")
        before = sum(takewhile(bool, encoding.special_tokens_mask))
        after = sum(takewhile(bool, reversed(encoding.special_tokens_mask)))
        if before == len(encoding):  # the tokenizer drops the letter
            before = 0
        return encoding.ids[:before], encoding.ids[len(encoding) - after :]

    @property
    def unknown_ids(self) -> list[int]:
        return [x for x in map(self.tokenizer.token_to_id, UNKNOWN_TOKENS) if x is not None]

    @cached_property
    def for_text(self) -> TextTokenizer:
        return TextTokenizer(self.tokenizer)

    def encode(self, texts: Sequence[str], prefix: str = "", bare: bool = False) -> list[list[int]]:
        """Ids of the user's texts, uncut. If `bare`, the tokenizer adds no token around them."""
        spelt = self._spelt(texts, prefix)
        found = self.for_text.tokenizer.encode_batch_fast(spelt, add_special_tokens=not bare)
        return [encoding.ids for encoding in found]

    def _spelt(self, texts: Sequence[str], prefix: str = "") -> list[str]:
        """For `for_text`. The prefix is a template, so its special tokens always count."""
        every = self.for_text.names
        (start,) = self.for_text.with_special([prefix], every)
        allowed = every if self.special_tokens_in_text else self.markers
        return [start + text for text in self.for_text.with_special([*texts], allowed)]

    def sources(self, texts: Sequence[Text]) -> tuple[list[list[int]], list[bool]]:
        """Each text's ids, and whether it had to be cut."""
        if pairs := [x for x in texts if not isinstance(x, str)]:
            return self._encode_pairs(*zip(*pairs, strict=True))
        return self._cut(self.encode([*map(str, texts)], self.prefix), self.max_source_length)

    def targets(self, texts: Sequence[str]) -> tuple[list[list[int]], list[bool]]:
        return self._cut(self.encode(texts), self.max_target_length)

    def check_lengths(
        self, rows: Sequence[Sequence[int]], setting: str, where: Callable[[int], str]
    ) -> None:
        """`setting` is the one that would cut these rows, and `where` names the nth row's place."""
        if self.refuse_above is None or getattr(self, setting, None) is not None:
            return
        for number, ids in enumerate(rows):
            if len(ids) > self.refuse_above:
                raise InputError(
                    f"{where(number)} has {len(ids):,} tokens, and the limit is "
                    f"{self.refuse_above:,}: divide the text, or cut it with {setting}=1024."
                )

    def _cut(self, rows: list[list[int]], limit: int | None) -> tuple[list[list[int]], list[bool]]:
        cut = [limit is not None and len(ids) > limit for ids in rows]
        # Most tokenizers close a text with one token, mBART with two, and some with none.
        closing = len(self.special_ids[1])
        for ids, too_long in zip(rows, cut, strict=True):
            if too_long and limit is not None:
                del ids[limit - closing : len(ids) - closing]
        return rows, cut

    def _encode_pairs(
        self, firsts: Sequence[str], seconds: Sequence[str]
    ) -> tuple[list[list[int]], list[bool]]:
        """A pair that is too long loses tokens from the end of its longer text."""
        rows, cut = [], []
        pairs = zip(self._spelt(firsts, self.prefix), self._spelt(seconds), strict=True)
        for encoding in self.for_text.tokenizer.encode_batch([*pairs]):
            sides, ids = encoding.sequence_ids, encoding.ids
            first, second = ([i for i, x in enumerate(sides) if x == side] for side in (0, 1))
            room = (self.max_source_length or len(ids)) - sides.count(None)
            if room < min(2, len(first) + len(second)):
                raise InputError("max_source_length leaves no room for a pair: raise it.")
            kept = min(len(first), max(room - len(second), (room + 1) // 2))
            dropped = {*first[kept:], *second[room - kept :]}
            rows.append([x for i, x in enumerate(ids) if i not in dropped])
            cut.append(bool(dropped))
        return rows, cut


def tokenizer_sizes(
    tokenizer: Tokenizer, model_class: Any, known: Collection[str] = ()
) -> dict[str, int]:
    """The constructor arguments that a model can take from the tokenizer, unless `known`."""
    sizes = {"vocab_size": tokenizer.get_vocab_size()}
    if (
        "end_id" in parameters(model_class).keys() - known
    ):  # only a decoder needs a tokenizer that has one
        sizes["end_id"] = Preprocessor(tokenizer).end_id
    return sizes


def set_separator(model: Any, preprocessor: Preprocessor, data: Mapping[str, Any]) -> None:
    """Tell a model that may get pairs of texts which token separates the two.

    It may if `data`, the config's section, has a `pair_column`, or names no DataModule at all, as
    for a model that is loaded straight from the hub.
    """
    if implements(model, ReadsPairs) and (data.get("pair_column") or "_target_" not in data):
        model.separator_id = next(reversed(preprocessor.tokenizer.encode("").ids), None)

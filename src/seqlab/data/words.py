"""The fields of a tagging task: a sentence's words, and one tag for each."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any, NamedTuple

import pyarrow as pa
import regex
import torch
from torch import Tensor

from seqlab.data.batch import Row
from seqlab.data.fields import Field, Label, Text
from seqlab.data.lists import written_texts
from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError
from seqlab.nn.sequences import WordWindows, concatenate
from seqlab.readers.base import MOST_WORDS, tidy

UNKNOWN_TAG = -100  # which cross_entropy ignores
SPELLING = 20  # bytes of a word that a model can read: of a longer one, the first and the last
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[^\W{_UNSPACED}]"
_WORD = regex.compile(
    rf"""(?:\p{{Lu}}\.){{2,}}                 # U.S.
    | ['\u2019]s\b                           # the end of Mary's
    | {_LETTER}+(?:(?:-|['\u2019](?!s\b)|(?<=\d)[.,:](?=\d)){_LETTER}+)*  # Jean-Luc, don't, 3.5
    | (?=\S)\X                               # any other character""",
    regex.VERBOSE,
)


def word_offsets(text: str) -> list[tuple[int, int]]:
    """Where each word of a raw text starts and ends, in characters."""
    return [match.span() for match in _WORD.finditer(text)]


def words_of(value: str | list[str]) -> list[str]:
    return value if isinstance(value, list) else _WORD.findall(value)


class Sentences(NamedTuple):
    windows: WordWindows
    scored: Tensor  # for each word of each sentence: which of the windows' words stands for it
    values: list[Any]  # each sentence as it was given: a list of words, or a raw text


@dataclass(frozen=True)
class Words(Text):
    """A list of words, or a text. Beside tags a text is divided at its spaces, and alone by rule.

    A sentence that is longer than `max_source_length` is read in windows that overlap.
    """

    nested, most_items = True, MOST_WORDS

    def parse(self, cell: Any) -> Any:
        if (words := written_texts(cell)) is not None:
            return words
        if not isinstance(cell, str):
            raise ValueError("a list of words, or a text, is needed")
        return cell

    def parse_in_row(self, value: Any, row: Mapping[str, Any]) -> Any:
        has_tags = any(isinstance(other, list) for other in row.values())
        return regex.findall(r"[^ \t\n]+", value) if isinstance(value, str) and has_tags else value

    def as_text(self, value: Any) -> str:
        return value if isinstance(value, str) else " ".join(value)

    def tokenise(self, texts: list[Any], preprocessor: Preprocessor) -> tuple[list[Any], ...]:
        opening, closing = preprocessor.special_ids
        opening = opening + preprocessor.encode([""], preprocessor.prefix, bare=True)[0]
        room = (preprocessor.max_source_length or 2**31) - len(opening) - len(closing)
        if room < 1:
            raise InputError("max_source_length leaves no room for a word: raise it.")
        sentences = [words_of(value) or [""] for value in texts]
        distinct = list(dict.fromkeys(chain(*sentences)))
        # After a space, as within a text. A word that the tokenizer drops still needs a position.
        found = dict(zip(distinct, preprocessor.encode(distinct, " ", bare=True), strict=True))
        unknown = preprocessor.unknown_ids[:1] or [0]
        pieces = {word: ids[:room] or unknown for word, ids in found.items()}
        too_long = {word for word, ids in found.items() if len(ids) > room}

        rows, layouts = [], []
        for value, words in zip(texts, sentences, strict=True):
            sizes = [len(pieces[word]) for word in words]
            spans, ids = list(overlapping_windows(sizes, room)), list[int]()
            for start, _, _, stop in spans:
                ids += chain(opening, *(pieces[word] for word in words[start:stop]), closing)
            rows.append(ids)
            layouts.append(json.dumps([value, sizes, spans, len(opening), len(closing)]))
        return rows, [not too_long.isdisjoint(words) for words in sentences], layouts

    def cache_types(self, name: str) -> dict[str, pa.DataType]:
        return super().cache_types(name) | {f"{self.cache_name(name)}_words": pa.string()}

    def from_cache(self, name: str, row: Row) -> Any:
        return super().from_cache(name, row), json.loads(row[f"{self.cache_name(name)}_words"])

    def collate(self, encoded: list[Any]) -> Any:
        lengths, counts, starts, sizes, spellings, scored = (list[Any]() for _ in range(6))
        for _, (value, own_sizes, spans, opening, closing) in encoded:
            words = words_of(value)
            for start, first, last, stop in spans:
                if words:
                    scored += range(len(starts) + first - start, len(starts) + last - start)
                *places, end = accumulate(own_sizes[start:stop], initial=opening)
                lengths.append(end + closing)
                counts.append(stop - start)
                starts += places
                sizes += own_sizes[start:stop]
                spellings += map(_spelling, words[start:stop] or [""])
        ids, _ = concatenate([ids for ids, _ in encoded])
        letters = torch.frombuffer(bytearray().join(spellings), dtype=torch.uint8).long()
        numbers = map(torch.tensor, (lengths, counts, starts, sizes))
        windows = WordWindows._make([ids, *numbers, letters.view(-1, SPELLING)])
        values = [layout[0] for _, layout in encoded]
        return Sentences(windows, torch.tensor(scored, dtype=torch.long), values)


def overlapping_windows(sizes: Sequence[int], room: int) -> Iterator[tuple[int, int, int, int]]:
    """(start, first, last, stop): words[start:stop] are read, and words[first:last] are scored.

    `sizes` are the words' tokens. Where a sentence goes on beyond a window, a quarter of the window
    is context alone. Each word is scored once.
    """
    ends, first = [0, *accumulate(sizes)], 0
    while first < len(sizes):
        start = stop = first
        before = min(room // 4, room - sizes[first])
        while start > 0 and ends[first] - ends[start - 1] <= before:
            start -= 1
        while stop < len(sizes) and ends[stop + 1] - ends[start] <= room:
            stop += 1
        last = stop
        while stop < len(sizes) and last > first + 1 and ends[stop] - ends[last - 1] <= room // 4:
            last -= 1
        yield start, first, last, stop
        first = last


def _spelling(word: str) -> bytes:
    """The bytes 1 and 2 mark the word's start and end, and 0 is padding."""
    marked = b"\1" + word.encode(errors="replace") + b"\2"
    half = SPELLING // 2
    return (marked[:half] + marked[half:][-half:]).ljust(SPELLING, b"\0")


@dataclass(frozen=True)
class Tags(Field):
    """A tag for each word of the field `of`. In the batch: all their indices, (words,)."""

    of: str = "text"

    categorical = nested = listed = True
    separator, most_items = " ", MOST_WORDS

    def parse(self, cell: Any) -> list[str]:
        if not isinstance(cell, list) or any(isinstance(x, list) or x == "" for x in cell):
            raise ValueError("a list with a tag for each word is needed")
        return [tidy(Label().parse(tag)) for tag in cell]

    def parse_in_row(self, value: list[str], row: Mapping[str, Any]) -> list[str]:
        if self.of in row and len(row[self.of]) != len(value):
            raise ValueError(f"has {len(row[self.of])} words and {len(value)} tags")
        return value

    def learn(self, values: Iterable[list[str]]) -> list[str]:
        return sorted({tag for tags in values for tag in tags})

    def encode(self, value: list[str], learned: Sequence[str]) -> list[int]:
        """A rare tag may be missing from train. It is then scored as a mistake."""
        return [learned.index(tag) if tag in learned else UNKNOWN_TAG for tag in value]

    def collate(self, encoded: list[list[int]]) -> Tensor:
        return concatenate(encoded)[0]

"""Cut documents into spans: runs of whole sentences that fill a window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

from datasets import Features, List, Value

from seqlab.data.preprocess import Preprocessor
from seqlab.data.sentences import split_sentences

Sentence = list[int]
SPAN_FEATURES = Features(
    ids=List(Value("int32")),
    ends=List(Value("int32")),  # of its sentences, in `ids`
    place=Value("int32"),  # among the spans of its document, which are adjacent rows
    count=Value("int32"),  # of those spans
)


@dataclass(frozen=True)
class SpanCutter:
    preprocessor: Preprocessor
    room: int  # tokens in a span, at most
    for_pairs: bool
    line_break: str | None = None

    def __call__(self, documents: Sequence[str]) -> dict[str, list[Any]]:
        """Columns of `SPAN_FEATURES`. A document too short for an example gives no row."""
        rows: dict[str, list[Any]] = {name: [] for name in SPAN_FEATURES}
        for sentences in self._encode(documents):
            spans = cut_spans(sentences, self.room, self.for_pairs)
            for place, span in enumerate(spans):
                rows["ids"].append(list(chain(*span)))
                rows["ends"].append(list(accumulate(map(len, span))))
                rows["place"].append(place)
                rows["count"].append(len(spans))
        return rows

    def _encode(self, documents: Sequence[str]) -> Iterator[list[Sentence]]:
        for text in documents:
            sentences = split_sentences(text.replace(self.line_break or "\n", "\n"))
            yield self.preprocessor.encode(sentences, bare=True)


def cut_spans(sentences: list[Sentence], room: int, for_pairs: bool) -> list[list[Sentence]]:
    """A sentence longer than `room` goes on in the next span, so no token is lost.

    `for_pairs`, a sentence that would stand alone repeats a neighbour, if the two fit.
    """
    pieces = [piece for sentence in sentences for piece in _even_pieces(sentence, room)]
    spans, start = [], 0
    while start < len(pieces):
        stop, size = start, 0
        while stop < len(pieces) and size + len(pieces[stop]) <= room:
            stop, size = stop + 1, size + len(pieces[stop])
        span = pieces[start:stop]
        if for_pairs and len(span) == 1:
            if start and (size + len(pieces[start - 1]) <= room or size == 1):
                span = [pieces[start - 1][size - room :], *span]
            elif size == 1:  # a single token cannot be split in two
                span += [after[: room - 1] for after in pieces[stop : stop + 1]]
        if not for_pairs or sum(map(len, span)) > 1:
            spans.append(span)
        start = stop
    return spans


def _even_pieces(sentence: Sentence, room: int) -> list[Sentence]:
    length = len(sentence)
    count = -(-length // room)
    return [sentence[i * length // count : (i + 1) * length // count] for i in range(count)]

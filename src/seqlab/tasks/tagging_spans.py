"""From tags to entities, by the rules of conlleval, which serve IOB1, IOB2, IOBES and BILOU."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_TAG = re.compile(r"([BIESLU])(?:-(.+))?")


class Span(NamedTuple):
    kind: str
    start: int  # in words
    stop: int


def mark_entities(tags: Iterable[str]) -> bool:
    """False for a set of tags such as the parts of speech."""
    others = set(tags) - {"O"}
    return all(map(_TAG.fullmatch, others)) and any(tag[0] in "BI" or "-" in tag for tag in others)


def spans_of(tags: Sequence[str]) -> list[Span]:
    """An I or E that follows no open entity of its kind starts one."""
    spans: list[Span] = []
    is_open = False
    for place, tag in enumerate(tags):
        if not (match := _TAG.fullmatch(tag)):
            is_open = False
            continue
        position, kind = match[1], match[2] or "entity"
        if is_open and position in "IEL" and kind == spans[-1].kind:
            spans[-1] = spans[-1]._replace(stop=place + 1)
        else:
            spans.append(Span(kind, place, place + 1))
        is_open = position in "BI"
    return spans

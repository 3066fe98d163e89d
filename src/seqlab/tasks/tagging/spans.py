"""From tags to entities, by the rules of conlleval, for IOB1, IOB2, BIOES, BILOU and BMES."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

# A word's position in its entity. The schemes have different letters for the same one.
BEGIN, INSIDE, LAST, SINGLE = "B", "MI", "EL", "SUW"
_TAG = re.compile(rf"([{BEGIN}{INSIDE}{LAST}{SINGLE}])(?:-(.+))?")


class Span(NamedTuple):
    kind: str
    start: int  # in words
    stop: int


def mark_entities(tags: Iterable[str]) -> bool:
    """False for a set of tags such as the parts of speech."""
    matches = [_TAG.fullmatch(tag) for tag in set(tags) - {"O"}]
    if all(matches):
        return any(x and (x[1] in "BI" or x[2]) for x in matches)
    return any(x and x[1] in "BI" and x[2] for x in matches)  # beside a stray tag, such as [PAD]


def in_scheme_of(known: Collection[str], tags: list[str]) -> list[str]:
    """The same entities under the model's `known` tags, if `tags` follow another scheme."""
    model, row = ({x[1] for x in map(_TAG.fullmatch, names) if x} for names in (known, tags))

    def letter(letters: str, otherwise: str) -> str:
        return next((x for x in letters if x in model), otherwise)

    inside = letter(INSIDE, "I")
    last, single = letter(LAST, inside), letter(SINGLE, BEGIN)
    lacks_ends = last in LAST and single in SINGLE and row.isdisjoint(LAST + SINGLE)
    if row <= model and not lacks_ends:
        return tags
    rewritten = list(tags)
    for _, start, stop in spans_of(tags):
        letters = [BEGIN, *[inside] * (stop - start - 2), last] if stop - start > 1 else [single]
        rewritten[start:stop] = [x + tags[start][1:] for x in letters]
    return rewritten


def spans_of(tags: Sequence[str]) -> list[Span]:
    """An I, M or E that follows no open entity of its kind starts one."""
    spans: list[Span] = []
    is_open = False
    for place, tag in enumerate(tags):
        if not (match := _TAG.fullmatch(tag)):
            is_open = False
            continue
        position, kind = match[1], match[2] or "entity"
        if is_open and position in INSIDE + LAST and kind == spans[-1].kind:
            spans[-1] = spans[-1]._replace(stop=place + 1)
        else:
            spans.append(Span(kind, place, place + 1))
        is_open = position in BEGIN + INSIDE
    return spans

"""Divide a context into windows that overlap, and find the answer's tokens in each."""

from typing import Any

from seqlab.data.examples import Context
from seqlab.errors import InputError


def windows_of(row: dict[str, Any], context: Context) -> list[dict[str, Any]]:
    """A window has its own part of the context, which starts at the character `offset`.

    `starts` and `stops` are each token's characters in that part, and -1 outside it.
    `first` and `last` are the tokens of the first answer, or 0 if the window lacks a part of it.
    """
    whole = context.tokenizer.encode(context.prefix + row["question"].strip(), row["context"])
    ids, offsets, sides = whole.ids, whole.offsets, whole.sequence_ids
    question, passage = ([i for i, x in enumerate(sides) if x == side] for side in (0, 1))
    overlap = context.settings["overlap"]
    room = (context.max_source_length or len(ids) + 2 * overlap + 2) - sides.count(None)
    if room < overlap + 2:
        raise InputError(f"task.overlap={overlap} fills a window: raise max_source_length.")
    # A long question loses its end, so that each window has half of what the overlap leaves.
    dropped = set(question[(room - overlap) // 2 :])
    room -= len(question) - len(dropped)
    answer = _tokens_of(row.get("answers"), [(i, *offsets[i]) for i in passage])

    around = [i for i, side in enumerate(sides) if side != 1 and i not in dropped]
    windows = []
    for begin in range(0, max(len(passage) - overlap, 1), room - overlap):
        inside = set(passage[begin : begin + room])
        kept, has_answer = sorted([*around, *inside]), bool(answer) and inside.issuperset(answer)
        start = min((offsets[i][0] for i in inside), default=0)
        stop = max((offsets[i][1] for i in inside), default=0)
        windows.append(
            {
                "text": [ids[i] for i in kept],
                "starts": [offsets[i][0] - start if i in inside else -1 for i in kept],
                "stops": [offsets[i][1] - start if i in inside else -1 for i in kept],
                "first": kept.index(answer[0]) if has_answer else 0,
                "last": kept.index(answer[-1]) if has_answer else 0,
                "context": row["context"][start:stop],
                "offset": start,
                "is_cut": bool(dropped),
            }
        )
    return windows


def _tokens_of(answers: Any, tokens: list[tuple[int, int, int]]) -> list[int]:
    """`tokens` are the place, the first character and the end of each token of the context."""
    if not (answer := next((x for x in answers or [] if x["start"] is not None), None)):
        return []
    start, stop = answer["start"], answer["start"] + len(answer["text"])
    return [place for place, a, b in tokens if a < stop and b > start]

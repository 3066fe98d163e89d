"""A question's right answers, and SQuAD's scores of a prediction (Rajpurkar et al., 2016)."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from seqlab.data.fields import Field, Number
from seqlab.data.lists import written_value


@dataclass(frozen=True)
class Answers(Field):
    """SQuAD's [{text, answer_start}], the hub's {text: [], answer_start: []}, or just the texts."""

    nested, beside = True, ("is_impossible",)

    def parse(self, cell: Any) -> list[dict[str, Any]]:
        value = written_value(cell)
        if isinstance(value, Mapping) and isinstance(texts := value.get("text"), list):
            starts = value.get("answer_start") or [None] * len(texts)
            value = [{"text": x, "answer_start": y} for x, y in zip(texts, starts, strict=True)]
        items = value if isinstance(value, list) else [] if value == "" else [value]
        answers = []
        for answer in (x if isinstance(x, Mapping) else {"text": x} for x in items):
            text, given = answer.get("text"), answer.get("answer_start")
            start = -1 if given in (None, "") else int(Number().parse(given))
            if text == "" and start <= 0:  # which marks a question without an answer
                continue
            if not isinstance(text, str | int) or not str(text).strip():
                raise ValueError('answers such as [{"text": "Rome", "answer_start": 7}] are needed')
            answers.append({"text": str(text), "start": start if start >= 0 else None})
        return answers

    def parse_in_row(self, value: Any, row: Mapping[str, Any]) -> Any:
        """An answer that the context lacks is another spelling of one there, and has no start."""
        if (context := row.get("context")) is None:
            return value
        if str(row.get("is_impossible")).strip().lower() in ("true", "1", "1.0"):
            return []
        found = [x | {"start": _start_in(context, x["text"], x["start"])} for x in value]
        if found and all(answer["start"] is None for answer in found):
            raise ValueError(
                f"has the answer {found[0]['text']!r:.60}, which is not in its context"
            )
        return found

    def learn(self, values: Iterable[Any]) -> bool:
        """Whether some questions have no answer."""
        return not all(values)


def _start_in(context: str, text: str, given: int | None) -> int | None:
    """The place that is nearest to the given one, since an editor may shift a context.

    Without one, the first where the answer is whole words, or else where it starts a word.
    """
    starts = [found.start() for found in re.finditer(f"(?={re.escape(text)})", context)]
    if given is not None:
        return min(starts, key=lambda start: abs(start - given), default=None)

    def splits_words(start: int) -> list[bool]:
        return [_is_within_a_word(context, place) for place in (start, start + len(text))]

    if (best := min(starts, key=splits_words, default=None)) is None:
        return None
    # Scripts without case, such as Thai and Arabic, write several words together.
    has_case = context[best].lower() != context[best].upper()
    return None if splits_words(best)[0] and has_case else best


def _is_within_a_word(text: str, place: int) -> bool:
    """Chinese and Japanese, whose characters are wide, do not mark their words."""
    pair = text[place - 1 : place + 1] if place else ""
    is_wide = any(unicodedata.east_asian_width(x) == "W" for x in pair)
    return len(pair) == 2 and pair.isalnum() and not is_wide


def squad_scores(prediction: str, references: list[str]) -> dict[str, float]:
    """Each against its best reference. Without any, only an empty prediction is right."""
    words, answers = _words(prediction), [x for x in map(_words, references) if x] or [[]]
    return {"exact_match": float(words in answers), "f1": max(_f1(words, x) for x in answers)}


def _words(text: str) -> list[str]:
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(a|an|the)\b", " ", bare).split()


def _f1(predicted: list[str], true: list[str]) -> float:
    if not (predicted and true):
        return float(predicted == true)
    return 2 * (Counter(predicted) & Counter(true)).total() / (len(predicted) + len(true))

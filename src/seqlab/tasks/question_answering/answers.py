"""A question's right answers, and SQuAD's scores of a prediction (Rajpurkar et al., 2016)."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from seqlab.data.fields import Field, Number
from seqlab.data.lists import written_value


@dataclass(frozen=True)
class Answers(Field):
    """SQuAD's [{text, answer_start}], the hub's {text: [], answer_start: []}, or just the texts."""

    nested = True

    def parse(self, cell: Any) -> list[dict[str, Any]]:
        value = written_value(cell)
        if isinstance(value, Mapping) and isinstance(texts := value.get("text"), list):
            starts = value.get("answer_start") or [None] * len(texts)
            value = [{"text": x, "answer_start": y} for x, y in zip(texts, starts, strict=True)]
        items = value if isinstance(value, list) else [] if value == "" else [value]
        answers = []
        for answer in (x if isinstance(x, Mapping) else {"text": x} for x in items):
            if not isinstance(text := answer.get("text"), str | int) or not str(text).strip():
                raise ValueError('answers such as [{"text": "Rome", "answer_start": 7}] are needed')
            start = Number().parse(answer.get("answer_start") or 0)
            answers.append({"text": str(text), "start": int(start)})
        return answers

    def parse_in_row(self, value: Any, row: Mapping[str, Any]) -> Any:
        """An answer goes to the nearest place that has its text: an editor may shift a context."""
        if (context := row.get("context")) is None:
            return value
        found = []
        for text, given in (answer.values() for answer in value):
            places = context.find(text, given), context.rfind(text, 0, given + len(text))
            if not (starts := [start for start in places if start >= 0]):
                raise ValueError(f"has the answer {text!r:.60}, which is not in its context")
            found.append({"text": text, "start": min((abs(x - given), x) for x in starts)[1]})
        return found

    def learn(self, values: Iterable[Any]) -> bool:
        """Whether some questions have no answer."""
        return not all(values)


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

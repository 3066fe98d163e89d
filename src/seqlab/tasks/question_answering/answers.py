"""A question's right answers, and SQuAD's scores of a prediction (Rajpurkar et al., 2016)."""

import json
import re
import string
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from seqlab.data.fields import Field


@dataclass(frozen=True)
class Answers(Field):
    """SQuAD's [{text, answer_start}], the hub's {text: [], answer_start: []}, or just the texts."""

    nested = True

    def parse(self, cell: Any) -> list[dict[str, Any]]:
        if isinstance(cell, str) and re.match(r"""\s*(\[\s*["'{\]]|\{\s*["'])""", cell):
            with suppress(ValueError):
                cell = json.loads(cell)
        if isinstance(cell, Mapping) and isinstance(texts := cell.get("text"), list):
            starts = cell.get("answer_start") or [None] * len(texts)
            cell = [{"text": x, "answer_start": y} for x, y in zip(texts, starts, strict=True)]
        items = cell if isinstance(cell, list) else [] if cell == "" else [cell]
        found = [x if isinstance(x, Mapping) else {"text": x} for x in items]
        answers = [{"text": x.get("text"), "start": x.get("answer_start")} for x in found]
        for text, start in (answer.values() for answer in answers):
            if not (isinstance(text, str) and text.strip() and isinstance(start, int | None)):
                raise ValueError('answers such as [{"text": "Rome", "answer_start": 7}] are needed')
        return answers

    def parse_in_row(self, value: Any, row: Mapping[str, Any]) -> Any:
        """An answer without a start is taken to be the first place that has its text."""
        if (context := row.get("context")) is None:
            return value
        found = []
        for text, given in (answer.values() for answer in value):
            start = context.find(text) if given is None else given
            if start < 0 or not context.startswith(text, start):
                place = "in" if given is None else f"at character {given} of"
                raise ValueError(f"has the answer {text!r:.60}, which is not {place} its context")
            found.append({"text": text, "start": start})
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

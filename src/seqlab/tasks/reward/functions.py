"""The built-in rewards, and how the name of any other is looked up."""

import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from seqlab.errors import InputError
from seqlab.tasks.conversations import reasoning_and_answer

RewardFunction = Callable[[str, Mapping[str, Any]], float]
# The minus of "16-3" is no sign, and the comma of "1,2" does not group thousands.
NUMBER = re.compile(r"((?<![\w)])-)?[$€£]?(\d{1,3}(,\d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(\.\d+)?")


@dataclass(frozen=True)
class SameAnswer:
    """1 if the text gives the answer that the row's target gives, or one of its targets."""

    answer_of: Callable[[str], str | None]  # None if the text has no answer

    def __call__(self, text: str, row: Mapping[str, Any]) -> float:
        targets = row["target"] if isinstance(row["target"], list) else [row["target"]]
        right = [*map(self.answer_of, targets)]
        if None in right:
            raise ValueError(f"its target {row['target']!r:.60} has no answer")
        return float(self.answer_of(text) in right)


def whole_answer(text: str) -> str | None:
    """Without any reasoning before it, and without the white space around it."""
    return reasoning_and_answer(text)[1].strip() or None


def number_at_the_end(text: str) -> str | None:
    """In one spelling for each value, so that $1,200.50 is 1200.5."""
    *_, last = None, *NUMBER.finditer((whole_answer(text) or "").replace("\N{MINUS SIGN}", "-"))
    if last is None:
        return None
    digits = format(Decimal(re.sub(r"[^\d.]", "", last[0])), "f")
    digits = digits.rstrip("0").removesuffix(".") if "." in digits else digits
    return f"-{digits}" if last[1] and digits != "0" else digits


exact, last_number = SameAnswer(whole_answer), SameAnswer(number_at_the_end)
BUILT_IN = {"exact": exact, "last_number": last_number}


def reward_function(name: str) -> RewardFunction:
    try:
        found = BUILT_IN.get(name) or pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        found = error
    if not callable(found):
        raise InputError(
            f"task.reward={name} is no function ({found!s:.100}): choose {' or '.join(BUILT_IN)}, "
            "or write module.function, for a file in or beside your --config-dir."
        )
    return found

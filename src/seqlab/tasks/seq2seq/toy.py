"""Seeded digits that a small model can learn to reverse in seconds."""

import random
from typing import Any

from seqlab.data.synthetic import SyntheticData
from seqlab.errors import InputError

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


class ReversedDigits(SyntheticData):
    """Translate and reorder: "three one four" becomes "4 1 3"."""

    def __init__(self, min_digits: int = 4, max_digits: int = 8, **options: Any) -> None:
        super().__init__(**options)
        if not 0 < min_digits <= max_digits:
            raise InputError(f"min_digits lies between 1 and max_digits, not at {min_digits}.")
        self.min_digits, self.max_digits = min_digits, max_digits

    def draw(self, rng: random.Random) -> dict[str, str]:
        digits = rng.choices(range(10), k=rng.randint(self.min_digits, self.max_digits))
        return {
            "text": " ".join(DIGITS[digit] for digit in digits),
            "target": " ".join(str(digit) for digit in reversed(digits)),
        }

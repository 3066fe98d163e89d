"""Seeded questions that a small model learns to answer from its rewards alone."""

import random

from seqlab.data.synthetic import SyntheticData
from seqlab.tasks.toy import FILLERS

LEGS = {"hen": 2, "crow": 2, "cat": 4, "cow": 4, "ant": 6, "bee": 6}


class Legs(SyntheticData):
    """The target is the animal's number of legs."""

    def draw(self, rng: random.Random) -> dict[str, str]:
        animal = rng.choice(list(LEGS))
        text = f"{' '.join(rng.choices(FILLERS, k=3))} legs of the {animal}"
        return {"text": text, "target": str(LEGS[animal])}

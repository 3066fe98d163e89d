"""Seeded questions that a small model can learn in seconds."""

import random
from typing import Any

from seqlab.data.synthetic import SyntheticData
from seqlab.tasks.toy import ANIMALS, FILLERS


class AnimalQuiz(SyntheticData):
    """Choose an animal's food from two to four."""

    def draw(self, rng: random.Random) -> dict[str, Any]:
        animals = rng.sample(list(ANIMALS), rng.randint(2, 4))
        right = rng.randrange(len(animals))
        text = f"{' '.join(rng.choices(FILLERS, k=3))}: what does the {animals[right]} eat?"
        return {"text": text, "choices": [ANIMALS[x][1] for x in animals], "label": right}

"""Seeded preferences that a small model can learn in seconds."""

import random

from seqlab.data.synthetic import SyntheticData
from seqlab.tasks.toy import ANIMALS, FILLERS


class RightFood(SyntheticData):
    """The chosen reply names the animal's own food, and the rejected one another animal's."""

    def draw(self, rng: random.Random) -> dict[str, str]:
        animal, other = rng.sample(list(ANIMALS), 2)
        text = f"{' '.join(rng.choices(FILLERS, k=3))}: the {animal} eats"
        return {
            "text": text,
            "chosen": f" {ANIMALS[animal][1]}.",
            "rejected": f" {ANIMALS[other][1]}.",
        }

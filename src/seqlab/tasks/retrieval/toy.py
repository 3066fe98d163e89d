"""Seeded queries and passages that a small model can learn to match in seconds."""

import random

from seqlab.data.synthetic import SyntheticData
from seqlab.tasks.toy import ANIMALS, FILLERS, PLACES


class AnimalSearch(SyntheticData):
    """A query names an animal and a place. Its passage has that animal's sound and food instead."""

    def draw(self, rng: random.Random) -> dict[str, str]:
        animal, place = rng.choice(list(ANIMALS)), rng.choice(PLACES)
        text = " ".join([*rng.choices(FILLERS, k=3), animal, place])
        return {"text": text, "positive": "It {} for {} in the {}.".format(*ANIMALS[animal], place)}

"""Seeded sentences that a small model can learn to tag in seconds."""

import random
from typing import Any

from seqlab.data.synthetic import SyntheticData
from seqlab.tasks.toy import FILLERS, NAMES


class Travels(SyntheticData):
    """Tag who went where, in IOB2. Some names are of people and of places, so context decides."""

    def draw(self, rng: random.Random) -> dict[str, Any]:
        person = [rng.choice(NAMES) for _ in range(rng.randint(1, 2))]
        parts = [
            (rng.choices(FILLERS, k=rng.randint(0, 3)), None),
            (person, "PER"),
            (rng.choice(["went to", "left", "lives in"]).split(), None),
            (["New"] * rng.randint(0, 1) + [rng.choice(NAMES)], "LOC"),
            (rng.choices(FILLERS, k=rng.randint(0, 3)), None),
        ]
        tags = [f"{'BI'[i > 0]}-{x}" if x else "O" for words, x in parts for i in range(len(words))]
        return {"text": " ".join(word for words, _ in parts for word in words), "label": tags}

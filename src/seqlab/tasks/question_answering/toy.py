"""Seeded questions that a small model can learn in seconds."""

import random
from typing import Any

from seqlab.data.synthetic import SyntheticData
from seqlab.tasks.toy import FILLERS, NAMES, PLACES


class WhoWasThere(SyntheticData):
    """Find the name in a text, which may have none."""

    def draw(self, rng: random.Random) -> dict[str, Any]:
        names = [rng.choice(NAMES)] if rng.random() < 0.8 else []
        words = [*rng.choices(FILLERS, k=rng.randint(4, 24)), rng.choice(PLACES), *names]
        rng.shuffle(words)
        return {"text": " ".join(words), "question": "Who was there?", "answers": names}

"""Seeded ratings that a small model can learn in seconds."""

import random
from typing import Any

from seqlab.data.synthetic import SyntheticData
from seqlab.tasks.toy import FILLERS

PRAISE = ["good", "fine", "lovely", "superb"]
COMPLAINTS = ["bad", "dull", "slow", "awful"]


class Ratings(SyntheticData):
    """Rate a text: each word of praise adds half a point, and each complaint takes one off."""

    def draw(self, rng: random.Random) -> dict[str, Any]:
        praise, complaints = (rng.choices(x, k=rng.randint(0, 3)) for x in (PRAISE, COMPLAINTS))
        words = [*praise, *complaints, *rng.choices(FILLERS, k=rng.randint(3, 8))]
        rng.shuffle(words)
        return {"text": " ".join(words), "label": len(praise) / 2 - len(complaints)}

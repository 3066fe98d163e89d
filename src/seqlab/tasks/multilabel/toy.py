"""Seeded texts on any of three topics, which a small model can learn in seconds."""

import random
from typing import Any

from seqlab.data.synthetic import SyntheticData
from seqlab.tasks.toy import FILLERS, TOPICS


class MixedTopics(SyntheticData):
    """Name every topic that has a word in the text. There may be none."""

    def draw(self, rng: random.Random) -> dict[str, Any]:
        topics = sorted(rng.sample(list(TOPICS), rng.randint(0, len(TOPICS))))
        words = [x for topic in topics for x in rng.choices(TOPICS[topic], k=rng.randint(1, 2))]
        words += rng.choices(FILLERS, k=rng.randint(3, 8))
        rng.shuffle(words)
        return {"text": " ".join(words), "label": topics}

"""Seeded texts on three topics, which a small model can learn in seconds."""

import random

from seqlab.data.synthetic import SyntheticData
from seqlab.tasks.toy import FILLERS, TOPICS


class Topics(SyntheticData):
    """Name the topic with the most words in a text that also has filler and one stray word."""

    def draw(self, rng: random.Random) -> dict[str, str]:
        topic, stray = rng.sample(list(TOPICS), 2)
        words = rng.choices(TOPICS[topic], k=rng.randint(2, 4))
        words += [rng.choice(TOPICS[stray]), *rng.choices(FILLERS, k=rng.randint(3, 12))]
        rng.shuffle(words)
        return {"text": " ".join(words), "label": topic}

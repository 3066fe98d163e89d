"""Seeded conversations that a small model can learn in seconds."""

import random
from typing import Any

from seqlab.data.synthetic import SyntheticData
from seqlab.tasks.toy import ANIMALS, FILLERS


class AnimalChats(SyntheticData):
    """The second reply needs the first question, which names the animal."""

    def draw(self, rng: random.Random) -> dict[str, Any]:
        animal = rng.choice(list(ANIMALS))
        sound, food = ANIMALS[animal]
        text = f"{' '.join(rng.choices(FILLERS, k=3))}: tell me of the {animal}."
        turns = [text, f"The {animal} {sound}.", "What does it eat?", f"It eats {food}."]
        roles = ["user", "assistant"] * 2
        messages = [{"role": x, "content": y} for x, y in zip(roles, turns, strict=True)]
        return {"text": text, "messages": messages}

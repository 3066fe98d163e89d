"""Seeded toy data that a small model can learn in seconds, with no network."""

import random
from typing import Any

from datasets import Dataset

from seqlab.data.module import TextDataModule
from seqlab.errors import InputError, require_positive

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]

TOPICS = {
    "cooking": ["oven", "garlic", "simmer", "recipe", "flour", "butter", "roast", "spoon"],
    "sport": ["goal", "referee", "sprint", "league", "coach", "medal", "tackle", "score"],
    "weather": ["rain", "breeze", "thunder", "forecast", "frost", "cloud", "drizzle", "fog"],
}
FILLERS = ["the", "a", "was", "today", "very", "and", "then", "we", "saw", "of", "some", "again"]
PRAISE = ["good", "fine", "lovely", "superb"]
COMPLAINTS = ["bad", "dull", "slow", "awful"]

NAMES = ["Florence", "Sydney", "Victoria", "Jordan", "Austin", "Georgia", "Orlando", "Chester"]

ANIMALS = {  # its sound, and its food
    "cat": ("purrs", "fish"),
    "dog": ("barks", "bones"),
    "cow": ("moos", "grass"),
    "owl": ("hoots", "mice"),
    "bee": ("hums", "nectar"),
    "hen": ("clucks", "grain"),
    "frog": ("croaks", "flies"),
    "lion": ("roars", "meat"),
}
PLACES = ["barn", "garden", "forest", "meadow", "valley", "yard"]
EVENTS = [
    "The {animal} {sound}.",
    "The {animal} eats {food}.",
    "The {animal} sleeps in the {place}.",
    "It {sound} in the {place}.",
    "It finds {food} near the {place}.",
    "A hungry {animal} {sound} for {food}.",
]


class SyntheticData(TextDataModule):
    """Draws distinct texts, so that nothing in validation or test was seen in training."""

    def __init__(self, train_size: int = 4000, eval_size: int = 500, **options: Any) -> None:
        super().__init__(**options)
        require_positive(train_size=train_size, eval_size=eval_size)
        self.sizes = {"test": eval_size, "validation": eval_size, "train": train_size}

    def draw(self, rng: random.Random) -> dict[str, str]:
        """One record: a text, with its label or target if it has one."""
        raise NotImplementedError

    def load(self) -> dict[str, Dataset]:
        rng = random.Random(self.seed)
        seen: set[str] = set()

        def draw_new() -> dict[str, str]:
            for _ in range(1000):
                record = self.draw(rng)
                if record["text"] not in seen:
                    seen.add(record["text"])
                    return record
            raise InputError(f"Ran out of new texts after {len(seen)}: lower data.train_size.")

        return {
            name: Dataset.from_list([draw_new() for _ in range(size)])
            for name, size in self.sizes.items()
        }


class ReversedDigits(SyntheticData):
    """Translate and reorder: "three one four" becomes "4 1 3"."""

    def __init__(self, min_digits: int = 4, max_digits: int = 8, **options: Any) -> None:
        super().__init__(**options)
        if not 0 < min_digits <= max_digits:
            raise InputError(f"min_digits lies between 1 and max_digits, not at {min_digits}.")
        self.min_digits, self.max_digits = min_digits, max_digits

    def draw(self, rng: random.Random) -> dict[str, str]:
        digits = rng.choices(range(10), k=rng.randint(self.min_digits, self.max_digits))
        return {
            "text": " ".join(DIGITS[digit] for digit in digits),
            "target": " ".join(str(digit) for digit in reversed(digits)),
        }


class Topics(SyntheticData):
    """Name the topic with the most words in a text that also has filler and one stray word."""

    def draw(self, rng: random.Random) -> dict[str, str]:
        topic, stray = rng.sample(list(TOPICS), 2)
        words = rng.choices(TOPICS[topic], k=rng.randint(2, 4))
        words += [rng.choice(TOPICS[stray]), *rng.choices(FILLERS, k=rng.randint(3, 12))]
        rng.shuffle(words)
        return {"text": " ".join(words), "label": topic}


class MixedTopics(SyntheticData):
    """Name every topic that has a word in the text. There may be none."""

    def draw(self, rng: random.Random) -> dict[str, Any]:
        topics = sorted(rng.sample(list(TOPICS), rng.randint(0, len(TOPICS))))
        words = [x for topic in topics for x in rng.choices(TOPICS[topic], k=rng.randint(1, 2))]
        words += rng.choices(FILLERS, k=rng.randint(3, 8))
        rng.shuffle(words)
        return {"text": " ".join(words), "label": topics}


class Ratings(SyntheticData):
    """Rate a text: each word of praise adds half a point, and each complaint takes one off."""

    def draw(self, rng: random.Random) -> dict[str, Any]:
        praise, complaints = (rng.choices(x, k=rng.randint(0, 3)) for x in (PRAISE, COMPLAINTS))
        words = [*praise, *complaints, *rng.choices(FILLERS, k=rng.randint(3, 8))]
        rng.shuffle(words)
        return {"text": " ".join(words), "label": len(praise) / 2 - len(complaints)}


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


class Stories(SyntheticData):
    """A story keeps to one animal and one place, so context predicts both pretraining targets."""

    def draw(self, rng: random.Random) -> dict[str, str]:
        animal = rng.choice(list(ANIMALS))
        sound, food = ANIMALS[animal]
        story = " ".join(rng.choices(EVENTS, k=rng.randint(3, 8)))
        return {
            "text": story.format(animal=animal, sound=sound, food=food, place=rng.choice(PLACES))
        }

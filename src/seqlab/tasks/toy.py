"""What the toy data of several families share: their words, and stories to pretrain on."""

import random

from seqlab.data.synthetic import SyntheticData

TOPICS = {
    "cooking": ["oven", "garlic", "simmer", "recipe", "flour", "butter", "roast", "spoon"],
    "sport": ["goal", "referee", "sprint", "league", "coach", "medal", "tackle", "score"],
    "weather": ["rain", "breeze", "thunder", "forecast", "frost", "cloud", "drizzle", "fog"],
}
FILLERS = ["the", "a", "was", "today", "very", "and", "then", "we", "saw", "of", "some", "again"]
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


class Stories(SyntheticData):
    """A story keeps to one animal and one place, so context predicts both pretraining targets."""

    def draw(self, rng: random.Random) -> dict[str, str]:
        animal = rng.choice(list(ANIMALS))
        sound, food = ANIMALS[animal]
        story = " ".join(rng.choices(EVENTS, k=rng.randint(3, 8)))
        return {
            "text": story.format(animal=animal, sound=sound, food=food, place=rng.choice(PLACES))
        }

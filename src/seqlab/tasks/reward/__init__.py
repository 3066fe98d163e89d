"""Score what a model writes with a function, and train it on that score."""

from seqlab.tasks.reward.task import Reward

__all__ = ["Reward"]

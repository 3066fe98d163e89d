"""Two variants of training on rewards. Both are still scored by the true reward."""

import torch

from seqlab.tasks.reward import Reward


class Scaled(Reward):
    """GRPO as it was published (Shao et al., 2024) divides by each group's deviation."""

    def advantages(self, rewards):
        return super().advantages(rewards) / (rewards.std(dim=1, keepdim=True) + 1e-4)


class RandomRewards(Reward):
    """The control of "Spurious Rewards" (Shao et al., 2025): a coin decides each reward."""

    def advantages(self, rewards):
        return super().advantages(torch.randint_like(rewards, 2))

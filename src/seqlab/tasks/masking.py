"""Make a pretraining batch: join the segments, choose the tokens to predict, and hide them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from seqlab.errors import InputError
from seqlab.predictors.mask_filler import BertTokens


class Batch(NamedTuple):
    """S is the window, and P the most tokens that a text can have to predict."""

    ids: Tensor  # (B, S)
    mask: Tensor  # (B, S)
    segments: Tensor  # (B, S)
    is_random: Tensor  # (B,), 1 where the second segment is from another document
    masked_positions: Tensor  # (B, P)
    masked_ids: Tensor  # (B, P)
    masked_weights: Tensor  # (B, P), 0 in the slots that are not used


class Masker:
    def __init__(self, tokenizer: Tokenizer, window: int, rate: float) -> None:
        if not 0 < rate <= 1:
            raise InputError(f"mask_rate lies above 0 and at most at 1, not at {rate}.")
        self.tokens, self.window, self.rate = BertTokens.of(tokenizer), window, rate
        self.slots = math.ceil(round(rate * window, 9))  # 0.07 * 100 is a little over 7
        self.is_ordinary = np.ones(tokenizer.get_vocab_size(), dtype=bool)
        self.is_ordinary[self.tokens.special] = False
        self.ordinary = np.flatnonzero(self.is_ordinary)

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> Batch:
        ids, segments = np.zeros((2, len(rows), self.window), dtype=np.int64)
        positions, gold = np.zeros((2, len(rows), self.slots), dtype=np.int64)
        mask, weights = np.zeros_like(ids, dtype=bool), np.zeros_like(gold, dtype=np.float32)
        for i, row in enumerate(rows):
            text = [self.tokens.first]
            for number, segment in enumerate(row["segments"]):
                segments[i, len(text) : len(text) + len(segment) + 1] = number
                text += [*segment, self.tokens.separator]
            ids[i, : len(text)], mask[i, : len(text)] = text, True

            chosen = self._choose(ids[i, : len(text)], row["rng"])
            used = slice(len(chosen))
            positions[i, used], gold[i, used], weights[i, used] = chosen, ids[i, chosen], 1
            ids[i, chosen] = self._hide(ids[i, chosen], row["rng"])
        is_random = np.array([row["is_random"] for row in rows], dtype=np.int64)
        arrays = ids, mask, segments, is_random, positions, gold, weights
        return Batch(*map(torch.from_numpy, arrays))

    def _choose(self, ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        candidates = np.flatnonzero(self.is_ordinary[ids])
        # Rounding at random keeps the rate true for short texts too.
        count = int(self.rate * len(candidates) + rng.random())
        return np.sort(rng.permutation(candidates)[: min(max(count, 1), self.slots)])

    def _hide(self, ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """80% become [MASK], 10% a random token, and 10% stay."""
        luck, random = rng.random(len(ids)), rng.choice(self.ordinary, len(ids))
        return np.where(luck < 0.8, self.tokens.mask, np.where(luck < 0.9, random, ids))

"""Group rows of similar length, so that little work is spent on padding."""

from collections.abc import Iterator

import numpy as np
from torch.utils.data import Sampler

from seqlab.errors import InputError, require_positive


class LengthBatches(Sampler[list[int]]):
    """Batches of row numbers, limited by a count, a token budget, or both.

    `lengths` is (rows, sides): one side for a text, two for a source and its target. A batch costs
    its rows times the sum of each side's longest, which is its size once padded. A row that is over
    the budget by itself gets a batch of its own.

    Without a `seed`, the longest rows come first. With one, each epoch deals rows of equal length
    afresh and shuffles the batches. The number of batches never changes, as schedules need.
    """

    def __init__(
        self,
        lengths: np.ndarray,
        batch_size: int | None,
        max_tokens: int | None = None,
        seed: int | None = None,
        by_length: bool = True,
        reshuffle: bool = True,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        check_limits(batch_size, max_tokens, by_length)
        self.lengths, self.by_length = lengths, by_length
        self.seed, self.reshuffle, self.epoch = seed, reshuffle, 0
        self.rank, self.world_size = rank, world_size
        in_order = lengths[self._sorted(np.arange(len(lengths)))]
        self.starts = _batch_starts(in_order, batch_size, max_tokens)

    @property
    def sampler(self) -> "LengthBatches":
        """Lightning looks for `set_epoch` on `batch_sampler.sampler`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch if self.reshuffle else 0

    def __len__(self) -> int:
        return -(-len(self.starts) // self.world_size)

    def __iter__(self) -> Iterator[list[int]]:
        rows, turns = np.arange(len(self.lengths)), np.arange(len(self.starts))
        if self.seed is not None:
            generator = np.random.default_rng([self.seed, self.epoch])
            rows, turns = generator.permutation(rows), generator.permutation(turns)
        batches = np.split(self._sorted(rows), self.starts[1:])
        # A rank that ran out early would leave the others waiting, so the first batches repeat.
        turns = np.resize(turns, len(self) * self.world_size)
        for turn in turns[self.rank :: self.world_size]:
            yield batches[turn].tolist()

    def _sorted(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.lexsort(-self.lengths[rows].T[::-1])] if self.by_length else rows


def check_limits(batch_size: int | None, max_tokens: int | None, by_length: bool) -> None:
    require_positive(batch_size=batch_size, max_tokens=max_tokens)
    if batch_size is None and max_tokens is None:
        raise InputError("Batches need a limit: set batch_size, max_tokens or both.")
    if max_tokens is not None and not by_length:
        raise InputError("A token budget needs sorted rows: set by_length=true or max_tokens=null.")


def _batch_starts(lengths: np.ndarray, batch_size: int | None, max_tokens: int | None) -> list[int]:
    starts, start = [], 0
    while start < len(lengths):
        starts.append(start)
        size = batch_size or len(lengths)
        if max_tokens is not None:
            most = min(size, max_tokens // max(int(lengths[start].sum()), 1))
            widths = np.maximum.accumulate(lengths[start : start + most]).sum(axis=1)
            costs = widths * np.arange(1, len(widths) + 1)
            size = max(int((costs <= max_tokens).sum()), 1)
        start += size
    return starts

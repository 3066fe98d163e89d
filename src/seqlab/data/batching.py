"""Group rows into batches, and split the batches among the ranks."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from torch.utils.data import Sampler

from seqlab.errors import InputError, require_positive


class Batches(Sampler[list[Any]]):
    """With a `seed`, each epoch has an order of its own, which all ranks agree on.

    A resumed run has a `start`: an epoch, and how many of its batches are done (None for all).
    """

    count: int  # of the batches of all ranks together; it never changes, as schedules need

    def __init__(
        self,
        seed: int | None = None,
        reshuffle: bool = True,
        rank: int = 0,
        world_size: int = 1,
        start: tuple[int, int | None] = (0, 0),
    ) -> None:
        self.seed, self.reshuffle, self.start = seed, reshuffle, start
        self.rank, self.world_size = rank, world_size
        self.set_epoch(start[0])

    @property
    def sampler(self) -> Self:
        """Lightning looks for `set_epoch` on `batch_sampler.sampler`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Lightning calls this on validation loaders too, which have no seed and must not move."""
        self.epoch = epoch if self.reshuffle and self.seed is not None else 0
        self._done = self.start[1] if epoch == self.start[0] else 0

    @property
    def first(self) -> int:
        """The index of the first batch that this epoch yields. The length stays whole."""
        return len(self) if self._done is None else self._done

    def __len__(self) -> int:
        return -(-self.count // self.world_size)

    def is_filler(self, index: int) -> bool:
        """A rank that ran out early would leave the others waiting, so the first batches repeat."""
        return index * self.world_size + self.rank >= self.count

    def _own_batches(self) -> Iterator[int]:
        indices = range(self.first, len(self))
        return ((index * self.world_size + self.rank) % self.count for index in indices)


class EpochBatches(Batches):
    """Batches of (epoch, row), for examples that are drawn afresh. It keeps no list of the rows."""

    def __init__(self, rows: int, batch_size: int, **order: Any) -> None:
        super().__init__(**order)
        self.rows, self.batch_size, self.count = rows, batch_size, -(-rows // batch_size)

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        for index in self._own_batches():
            start = index * self.batch_size
            rows = np.arange(start, min(start + self.batch_size, self.rows))
            if self.seed is not None:
                rows = _shuffled(rows, self.rows, [self.seed, self.epoch])
            yield [(self.epoch, row) for row in rows.tolist()]


def _shuffled(places: np.ndarray, size: int, seed: list[int]) -> np.ndarray:
    """What stands at `places` in a seeded permutation of range(size), which is never built.

    Each round permutes the numbers of so many bits; one that lands beyond `size` goes round again.
    """
    bits = max(size.bit_length(), 8)
    keys = np.random.default_rng(seed).integers(2**63, size=(4, 2), dtype=np.uint64)
    rows, outside = places.astype(np.uint64), np.ones(len(places), dtype=bool)
    while outside.any():
        x = rows[outside]
        for factor, offset in keys:
            x = (x * (factor | 1) + offset) & (2**bits - 1)
            x ^= x >> (bits // 2)
        rows[outside] = x
        outside = rows >= size
    return rows


class LengthBatches(Batches):
    """Batches of rows of similar length, limited by a count, a token budget, or both.

    `lengths` is (rows, sides): one side for a text, two for a source and its target. A batch costs
    its rows times the sum of each side's longest, which is its size once padded. A row that is over
    the budget by itself gets a batch of its own.

    Without a `seed`, the longest rows come first. With one, each epoch regroups rows of equal
    length, and shuffles the batches.
    """

    def __init__(
        self,
        lengths: np.ndarray,
        batch_size: int | None,
        max_tokens: int | None = None,
        seed: int | None = None,
        by_length: bool = True,
        **order: Any,
    ) -> None:
        super().__init__(seed, **order)
        check_limits(batch_size, max_tokens, by_length)
        self.lengths, self.by_length = lengths, by_length
        in_order = lengths[self._sorted(np.arange(len(lengths)))]
        self.starts = _batch_starts(in_order, batch_size, max_tokens)
        self.count = len(self.starts)

    def __iter__(self) -> Iterator[list[int]]:
        rows, order = np.arange(len(self.lengths)), np.arange(len(self.starts))
        if self.seed is not None:
            generator = np.random.default_rng([self.seed, self.epoch])
            rows, order = generator.permutation(rows), generator.permutation(order)
        batches = np.split(self._sorted(rows), self.starts[1:])
        for index in self._own_batches():
            yield batches[order[index]].tolist()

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

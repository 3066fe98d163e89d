from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlab.data.batching import EpochBatches, LengthBatches
from seqlab.errors import InputError

pairs = st.tuples(st.integers(1, 30), st.integers(1, 30))
lengths = st.lists(pairs, min_size=1, max_size=60).map(np.array)
limits = st.tuples(st.none() | st.integers(1, 9), st.none() | st.integers(1, 200)).filter(any)


@given(lengths, limits, st.none() | st.integers(0, 5), st.integers(0, 3))
def test_each_row_comes_once_and_batches_keep_their_limits(lengths, limits, seed, epoch):
    batch_size, max_tokens = limits
    sampler = LengthBatches(lengths, batch_size, max_tokens, seed)
    sampler.set_epoch(epoch)
    batches = list(sampler)

    assert len(batches) == len(sampler)
    assert sorted(row for batch in batches for row in batch) == list(range(len(lengths)))
    for batch in batches:
        assert 1 <= len(batch) <= (batch_size or len(lengths))
        if max_tokens and len(batch) > 1:
            assert len(batch) * lengths[batch].max(axis=0).sum() <= max_tokens


@given(lengths, limits)
def test_batches_are_sorted_and_as_full_as_they_can_be(lengths, limits):
    batch_size, max_tokens = limits
    batches = list(LengthBatches(lengths, batch_size, max_tokens))
    sources = [lengths[row, 0] for batch in batches for row in batch]

    assert sources == sorted(sources, reverse=True)
    for batch, following in pairwise(batches):
        cost = (len(batch) + 1) * lengths[[*batch, following[0]]].max(axis=0).sum()
        assert len(batch) == batch_size or cost > max_tokens


@given(lengths, limits, st.integers(2, 4))
def test_ranks_take_equally_many_steps_and_cover_the_rows(lengths, limits, world_size):
    shares = [
        list(LengthBatches(lengths, *limits, seed=0, rank=rank, world_size=world_size))
        for rank in range(world_size)
    ]
    assert len({len(share) for share in shares}) == 1
    assert {row for share in shares for batch in share for row in batch} == set(range(len(lengths)))


@pytest.mark.parametrize("by_length", [True, False])
def test_order_follows_seed_and_epoch_alone(by_length):
    def order(seed, epoch):
        sampler = LengthBatches(np.arange(100)[:, None] % 7, 8, seed=seed, by_length=by_length)
        sampler.set_epoch(epoch)
        return list(sampler)

    assert order(0, 1) == order(0, 1)
    assert order(0, 0) != order(0, 1) != order(1, 1)


@pytest.mark.parametrize("limits", [(None, None), (0, None), (None, -1)])
def test_batches_need_a_size_or_a_token_budget(limits):
    with pytest.raises(InputError):
        LengthBatches(np.ones((3, 1), int), *limits)


@given(st.integers(1, 600), st.integers(1, 40), st.integers(0, 5), st.integers(1, 3))
def test_epoch_batches_deal_each_row_to_one_rank(rows, batch_size, epoch, world_size):
    hands = []
    for rank in range(world_size):
        sampler = EpochBatches(rows, batch_size, seed=0, rank=rank, world_size=world_size)
        sampler.set_epoch(epoch)
        hands.append(list(sampler))
        assert len(hands[-1]) == len(sampler)
    batches = [batch for turn in zip(*hands, strict=True) for batch in turn][: sampler.count]
    assert sorted(key for batch in batches for key in batch) == [(epoch, i) for i in range(rows)]
    assert all(len(batch) == batch_size for batch in batches[:-1])


def test_epoch_batches_are_well_mixed_at_any_size():
    def first_rows(size, epoch):
        sampler = EpochBatches(size, 5000, seed=0)
        sampler.set_epoch(epoch)
        return np.array(next(iter(sampler)))[:, 1] / size

    for size in 5000, 10**12:  # a list of that many rows would not fit in memory
        now, later = first_rows(size, 0), first_rows(size, 1)
        others = np.arange(5000), later, np.roll(now, 1)
        assert all(abs(np.corrcoef(now, other)[0, 1]) < 0.06 for other in others)
        assert now.mean() == pytest.approx(0.5, abs=0.02)

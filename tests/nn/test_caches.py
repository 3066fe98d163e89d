import torch
from hypothesis import given
from hypothesis import strategies as st

from seqlab.nn.caches import GROWTH, BeamCache, SourceCache
from tests.search.strategies import seeds


def empty(texts, beams):
    return BeamCache.empty(SourceCache([[torch.zeros(2, 1, 3, 1)] * texts]), beams)


@given(seeds, st.integers(1, 4), st.integers(1, 5), st.integers(1, 40))
def test_each_beam_sees_what_a_copied_history_would_hold(seed, texts, beams, steps):
    torch.manual_seed(seed)
    cache, history = empty(texts, beams), torch.zeros(texts, beams, 0)
    for _ in range(steps):
        new = torch.rand(len(history), beams)
        history = torch.cat([history, new[..., None]], dim=-1)
        cache.advance()
        keys, _ = cache.store(0, new[..., None, None, None].expand(-1, -1, 2, 1, 1))
        for text, stored in enumerate(keys[:, 0, :, 0]):
            for visible, expected in zip(cache.visible[text], history[text], strict=True):
                order = cache.positions[text, visible].argsort()
                assert torch.equal(stored[visible][order], expected)

        parents = torch.randint(beams, (len(history), beams))
        cache, history = cache.follow_beams(parents), history.take_along_dim(parents[..., None], 1)
        if len(history) > 1 and torch.rand(()) < 0.1:
            rows = torch.randperm(len(history))[1:].sort().values
            cache, history = cache.keep_texts(rows), history[rows]


def test_a_shared_past_is_stored_once():
    cache = empty(texts=1, beams=4)
    for _ in range(100):
        cache.advance()
        cache.follow_beams(torch.zeros(1, 4, dtype=torch.long))
    assert cache.visible.size(-1) <= 100 + 4 + GROWTH

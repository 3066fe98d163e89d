"""The path that a GPU takes, forced on the CPU."""

from copy import deepcopy
from dataclasses import asdict

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from seqlab.nn.host import to_device
from seqlab.nn.sequences import concatenate
from seqlab.search.beam import beam_search
from seqlab.search.options import SearchOptions
from tests.helpers import random_texts, slow_but_the_first, tokens_of
from tests.operators import counting, per_search_step
from tests.search.strategies import search_options, seeds, source_lengths
from tests.tiny_t5 import KINDS, our_copy, their_t5

CPU = torch.device("cpu")
BEAMS = {"num_beams": 4, "no_repeat_ngram_size": 3, "early_stopping": True}


def both_paths(kind="original", seed=0):
    unpadded, _ = our_copy(their_t5(kind, seed))
    padded = deepcopy(unpadded)
    padded.padded = True
    return unpadded, padded


def batch_of(size):
    lengths = ([20 - i % 7 for i in range(size)], [9 - i % 5 for i in range(size)])
    return [to_device(x, CPU) for side in lengths for x in random_texts(side, 24)]


@pytest.mark.parametrize("kind", slow_but_the_first(KINDS))
def test_logits_gradients_and_states_are_equal(kind):
    inputs = *random_texts([13, 1, 17, 16], 24), *random_texts([2, 18, 7, 1], 24)
    gold, texts, found = torch.randint(24, (28,)), concatenate([[3, 4, 5], [6]]), []
    for model in both_paths(kind):
        logits = model.double()(*inputs)
        F.cross_entropy(logits, gold).backward()
        states, mask = model.token_states(*texts)
        found.append((logits, [x.grad for x in model.parameters()], states[mask]))
    torch.testing.assert_close(*found)


@settings(max_examples=15)
@given(seeds, source_lengths, search_options(), st.booleans())
def test_t5s_search_finds_the_same_tokens_on_the_padded_path(seed, lengths, options, do_sample):
    options = SearchOptions(**asdict(options) | {"do_sample": do_sample})
    models, texts = both_paths(seed=seed), random_texts(lengths, 24)
    one, other = (beam_search(x, *texts, options, range(len(lengths))) for x in models)
    assert tokens_of(one) == tokens_of(other)


@pytest.mark.slow
@pytest.mark.parametrize("num_beams", [1, 4])
def test_a_long_search_is_equal_and_has_few_shapes(num_beams):
    options = SearchOptions(num_beams, min_length=20, max_length=80, no_repeat_ngram_size=2)
    (unpadded, padded), texts, sizes = both_paths(), random_texts(range(3, 19), 24), set()
    padded.head.register_forward_pre_hook(lambda _, x: sizes.add(len(x[0]) // num_beams))
    found = tokens_of(beam_search(padded, *texts, options))
    assert found == tokens_of(beam_search(unpadded, *texts, options))
    assert len({len(tokens) for (tokens,) in found}) > 5 >= len(sizes) > 1


def test_a_training_step_has_no_more_operators_than_transformers_at_any_batch_size():
    theirs, (_, ours) = their_t5().train(), both_paths()

    def count(size):
        source, mask, previous, real = batch_of(size)
        gold, labels = previous[real], previous.masked_fill(~real, -100)
        ours.train().zero_grad()
        theirs.zero_grad()
        with counting() as own:
            F.cross_entropy(ours(source, mask, previous, real), gold).backward()
        with counting() as peer:
            theirs(source, mask, decoder_input_ids=previous, labels=labels).loss.backward()
        assert own.waits == []
        return own.calls.total(), peer.calls.total()

    (small, peer), (large, _) = count(8), count(64)
    print(f"training step: {small} and {large} operators, and {peer} in transformers")
    assert small == large <= peer


def test_a_beam_step_has_no_more_operators_than_transformers_at_any_batch_size():
    theirs, (_, ours) = their_t5(), both_paths()
    options = BEAMS | {"min_length": 9, "max_length": 9}

    def own(size):
        texts = batch_of(size)[:2]
        return per_search_step(
            ours.head, lambda: beam_search(ours, *texts, SearchOptions(**options))
        )

    source, mask = batch_of(8)[:2]
    peer = per_search_step(theirs, lambda: theirs.generate(source, attention_mask=mask, **options))
    small, large = own(8), own(64)
    print(f"beam step: {max(small)} and {max(large)} (operators, waits); transformers {peer[-1]}")
    assert small == large and max(small)[0] <= peer[-1][0]


@pytest.mark.parametrize("num_beams", [1, 4])
def test_a_search_step_waits_once_even_when_texts_finish(num_beams):
    (_, ours), texts, found = both_paths(), batch_of(12)[:2], []
    options = SearchOptions(num_beams, max_length=40, no_repeat_ngram_size=2)
    steps = per_search_step(ours.head, lambda: found.extend(beam_search(ours, *texts, options)))
    assert len({len(tokens) for (tokens,) in tokens_of(found)}) > 2
    assert {waits for _, waits in steps} == {1}

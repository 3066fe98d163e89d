from dataclasses import asdict, replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from seqlab.errors import InputError
from seqlab.models import t5
from seqlab.models.t5_converter import weight_names
from seqlab.search.beam import beam_search
from seqlab.search.options import SearchOptions
from tests.helpers import random_texts, tokens_of
from tests.search.strategies import search_options, seeds, source_lengths
from tests.tiny_t5 import END, KINDS, generated, our_copy, their_logits, their_t5

kinds = st.sampled_from(list(KINDS))


def batch():
    return *random_texts([13, 1, 6], 24), *random_texts([2, 12, 7], 24)


def flat(results):
    return [tokens for text in tokens_of(results) for tokens in text]


@pytest.mark.parametrize("kind", KINDS)
def test_logits_and_gradients_equal_transformers(kind):
    theirs, inputs = their_t5(kind), batch()
    ours, architecture = our_copy(theirs)
    assert architecture["tie_embeddings"] == KINDS[kind]["tie_word_embeddings"]

    found, expected = ours(*inputs), their_logits(theirs, *inputs)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)
    with torch.no_grad():  # takes other kernels
        torch.testing.assert_close(ours(*inputs), expected, atol=1e-3, rtol=1e-3)

    gold = torch.randint(24, (len(found),))
    for logits in found, expected:
        F.cross_entropy(logits, gold).backward()
    for name, parts in weight_names(architecture).items():
        gradient = torch.cat([theirs.get_parameter(part).grad for part in parts])
        torch.testing.assert_close(ours.get_parameter(name).grad, gradient, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
@settings(max_examples=200)
@given(kinds, seeds, source_lengths, search_options(), st.sampled_from([16, 24, 300]))
def test_the_search_equals_generate(kind, seed, lengths, options, vocab_size):
    theirs = their_t5(kind, seed, vocab_size)
    texts = random_texts(lengths, vocab_size)
    found = beam_search(our_copy(theirs)[0], *texts, options)
    assert flat(found) == generated(theirs, *texts, **asdict(options))


@pytest.mark.slow
@given(seeds, source_lengths, search_options(), st.sets(st.integers(2, 23), max_size=4))
def test_the_search_equals_generate_with_several_end_tokens(seed, lengths, options, others):
    options = replace(options, eos_token_id=[END, *others])
    theirs, texts = their_t5(seed=seed), random_texts(lengths, 24)
    found = beam_search(our_copy(theirs)[0], *texts, options)
    assert flat(found) == generated(theirs, *texts, **asdict(options))


@pytest.mark.slow
@given(seeds, search_options(max_beams=3), st.integers(3, 5))
def test_the_search_finds_nothing_where_generate_takes_banned_tokens(seed, options, vocab_size):
    options = replace(options, no_repeat_ngram_size=1, min_length=8, max_length=10)
    theirs, texts = their_t5(seed=seed, vocab_size=vocab_size), random_texts([4], vocab_size)
    assert flat(beam_search(our_copy(theirs)[0], *texts, options)) == []
    for tokens in generated(theirs, *texts, **asdict(options)):
        assert len(tokens) < options.min_length or len(set(tokens)) < len(tokens)


@pytest.mark.parametrize("use_cache", [True, False])
def test_a_long_search_equals_generate(use_cache):
    """Long enough that the cache grows and reuses its slots, and that texts finish apart."""
    options = SearchOptions(4, 30, 70, 2, num_return_sequences=2, use_cache=use_cache)
    theirs, texts = their_t5(), random_texts([30, 5, 17, 9], 24)
    found = flat(beam_search(our_copy(theirs)[0], *texts, options))
    assert found == generated(theirs, *texts, **asdict(options))
    assert len({len(tokens) for tokens in found}) > 2


@pytest.mark.parametrize("chunk", [1, 26])
def test_encoding_in_chunks_changes_nothing(monkeypatch, chunk):
    (ours, _), inputs = our_copy(their_t5()), batch()
    whole = ours(*inputs)
    monkeypatch.setattr(t5, "ENCODER_CHUNK", chunk)
    torch.testing.assert_close(ours(*inputs), whole, atol=1e-4, rtol=1e-4)


def test_dropout_acts_in_training_alone():
    model, inputs = t5.T5(24, 1, width=8, feed_forward_size=8), batch()
    assert not torch.equal(model(*inputs), model(*inputs))
    model.eval()
    assert torch.equal(model(*inputs), model(*inputs))


def test_float16_is_refused_with_the_reason():
    (ours, _), inputs = our_copy(their_t5()), batch()
    with torch.autocast("cpu", torch.float16), pytest.raises(InputError, match="outgrow float16"):
        ours(*inputs)
    with pytest.raises(InputError, match="outgrow float16"):
        beam_search(ours.half(), *inputs[:2], SearchOptions())


@pytest.mark.parametrize("mixed", [True, False])
def test_t5s_search_runs_in_bfloat16(mixed):
    ours, _ = our_copy(their_t5())
    options = SearchOptions(num_beams=3, min_length=6, max_length=6)
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        found = beam_search(ours if mixed else ours.bfloat16(), *batch()[:2], options)
    assert [(len(h.tokens), -20 < h.score < 0) for (h,) in found] == [(5, True)] * 3

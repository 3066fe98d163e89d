from dataclasses import replace
from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqlab.errors import InputError
from seqlab.models.lstm import LSTMSeq2Seq
from seqlab.search.beam import beam_search
from seqlab.search.options import SearchOptions
from tests.helpers import random_texts, tokens_of
from tests.search.strategies import search_options, seeds, source_lengths

START, END = 0, 1
variants = st.sampled_from(["plain", "attention", "fused"])


def tiny(variant, seed, vocab_size=16):
    torch.manual_seed(seed)
    return LSTMSeq2Seq(vocab_size, END, variant=variant, width=6, init_scale=1.5).double().eval()


def allowed(tokens, options):
    whole, n = (START, *tokens), options.no_repeat_ngram_size
    ngrams = [whole[i : i + n] for i in range(len(whole) - n + 1)] if n else []
    if END in tokens[:-1] or len(set(ngrams)) < len(ngrams):
        return False
    if tokens[-1] == END:
        return len(tokens) >= options.min_length
    return len(whole) == options.max_length


def score(model, source, tokens, options):
    """By teacher forcing, so that nothing is shared with the search."""
    previous = torch.tensor([[START, *tokens[:-1]]])
    logits = model(source, source >= 0, previous, previous >= 0).detach()
    total = logits.log_softmax(dim=-1)[range(len(tokens)), tokens].sum().item()
    return total / len(tokens) ** options.length_penalty


@pytest.mark.slow
@given(variants, seeds, st.integers(0, 4), st.sampled_from([0, 2, 3]), st.sampled_from([0, 1, 2.5]))
def test_a_wide_beam_equals_exhaustive_search(variant, seed, min_length, ngram, penalty):
    model, (source, mask) = tiny(variant, seed, vocab_size=4), random_texts([3], 4)
    options = SearchOptions(4**4, min_length, 5, ngram, penalty, "never", num_return_sequences=5)
    every = [t for n in range(1, 5) for t in product(range(4), repeat=n) if allowed(t, options)]
    ranked = sorted(((score(model, source, t, options), list(t)) for t in every), reverse=True)

    (found,) = beam_search(model, source, mask, options)

    assert [h.tokens for h in found] == [tokens for _, tokens in ranked[:5]]
    assert [h.score for h in found] == pytest.approx([s for s, _ in ranked[:5]], abs=1e-4)


@given(variants, seeds, source_lengths, search_options())
def test_the_search_gives_the_same_with_and_without_its_cache(variant, seed, lengths, options):
    model, batch = tiny(variant, seed), random_texts(lengths, 16)
    on, off = (beam_search(model, *batch, replace(options, use_cache=x)) for x in (True, False))
    assert tokens_of(on) == tokens_of(off)


@given(variants, seeds, source_lengths, search_options())
def test_a_result_does_not_depend_on_its_batch(variant, seed, lengths, options):
    model, (source, mask) = tiny(variant, seed), random_texts(lengths, 16)
    alone = [
        beam_search(model, source[i : i + 1, :n], mask[i : i + 1, :n], options)[0]
        for i, n in enumerate(lengths)
    ]
    assert tokens_of(beam_search(model, source, mask, options)) == tokens_of(alone)


@given(variants, seeds, search_options())
def test_results_obey_the_options_and_carry_their_true_scores(variant, seed, options):
    model, (source, mask) = tiny(variant, seed), random_texts([4], 16)
    (found,) = beam_search(model, source, mask, options)

    assert len(found) == options.num_return_sequences
    assert [h.score for h in found] == sorted((h.score for h in found), reverse=True)
    for tokens, reported in found:
        assert allowed(tuple(tokens), options)
        assert reported == pytest.approx(score(model, source, tokens, options), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"min_length": 9, "max_length": 8}, "min_length .9. is above max_length .8."),
        ({"num_beams": 2, "num_return_sequences": 3}, "num_return_sequences .3. is above"),
        ({"num_beams": 0}, "num_beams must be at least 1"),
        ({"max_length": 1}, "start token"),
        ({"early_stopping": "soon"}, "true, false or never"),
        ({"no_repeat_ngram_size": -1}, "negative"),
    ],
)
def test_impossible_options_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        SearchOptions(**settings)


@given(variants, seeds, st.integers(2, 4), st.sampled_from([0, 1, 2]), st.sampled_from([-1, 1, 10]))
def test_no_more_sequences_are_returned_than_exist(variant, seed, max_length, ngram, penalty):
    model, (source, mask) = tiny(variant, seed, vocab_size=3), random_texts([3], 3)
    options = SearchOptions(40, 0, max_length, ngram, penalty, "never", num_return_sequences=40)
    candidates = (x for n in range(1, max_length) for x in product(range(3), repeat=n))
    existing = sorted(list(x) for x in candidates if allowed(x, options))
    assert sorted(tokens_of(beam_search(model, source, mask, options))[0]) == existing

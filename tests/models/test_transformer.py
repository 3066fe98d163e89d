from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from seqlab.models.transformer import Transformer
from seqlab.search.beam import beam_search
from seqlab.search.options import SearchOptions
from tests.helpers import random_texts, randomised, tokens_of
from tests.search.strategies import search_options, seeds, source_lengths

VOCABULARY = 14


def tiny(seed=0):
    torch.manual_seed(seed)
    sizes = {"width": 8, "encoder_layers": 2, "decoder_layers": 2, "feed_forward_size": 12}
    return randomised(Transformer(VOCABULARY, end_id=1, num_heads=2, **sizes))


def test_the_default_size_is_the_recipes():
    weights = sum(x.numel() for x in Transformer(6000, end_id=1).parameters())
    assert round(weights / 1e6, 1) == 2.1


def test_a_text_is_read_alike_with_and_without_padding():
    model, lengths = tiny(), [(7, 2), (3, 6)]
    source, previous = (random_texts(x, VOCABULARY) for x in zip(*lengths, strict=True))
    alone = [
        model(*(x[i : i + 1, :s] for x in source), *(x[i : i + 1, :t] for x in previous))
        for i, (s, t) in enumerate(lengths)
    ]
    assert_close(model(*source, *previous), torch.cat(alone))


def test_a_token_sees_the_whole_source_and_no_later_target():
    model, source, (previous, mask) = tiny(), random_texts([5], 14), random_texts([6], 14)
    before = model(*source, previous, mask)
    previous[0, 4] = 0
    after = model(*source, previous, mask)
    assert torch.equal(before[:4], after[:4]) and not torch.allclose(before[4], after[4])
    source[0][0, -1] = 0
    assert not torch.allclose(model(*source, previous, mask)[0], after[0])


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_fused_loss_has_the_plain_ones_value_and_gradients(smoothing):
    model, inputs = tiny(), (*random_texts([7, 3], 14), *random_texts([2, 6], 14))
    gold = torch.randint(VOCABULARY, (8,))
    fused = model(*inputs, gold, smoothing)
    plain = cross_entropy(model(*inputs), gold, label_smoothing=smoothing)
    assert_close(fused, plain)
    assert_close(*(torch.autograd.grad(x, list(model.parameters())) for x in (fused, plain)))


def test_the_search_scores_a_text_as_teacher_forcing_does():
    model, source = tiny(), random_texts([6], VOCABULARY)
    options = SearchOptions(num_beams=3, num_return_sequences=3, max_length=7, length_penalty=0.0)
    for found in beam_search(model, *source, options)[0]:
        target = torch.tensor(found.tokens)
        previous = torch.tensor([[model.start_id, *found.tokens[:-1]]])
        loss = cross_entropy(model(*source, previous, previous >= 0), target, reduction="sum")
        assert found.score == pytest.approx(-loss.item(), abs=1e-4)


@settings(max_examples=20)
@given(seeds, source_lengths, search_options())
def test_the_transformer_decodes_the_same_with_and_without_its_cache(seed, lengths, options):
    model, batch = tiny(seed), random_texts(lengths, VOCABULARY)
    on, off = (beam_search(model, *batch, replace(options, use_cache=x)) for x in (True, False))
    assert tokens_of(on) == tokens_of(off)

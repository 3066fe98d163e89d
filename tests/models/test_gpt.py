from dataclasses import asdict, replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lightning.pytorch.plugins import HalfPrecision
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from seqlab.nn import fused_loss
from seqlab.nn.blocks import rotations
from seqlab.search.beam import beam_search
from tests.helpers import random_texts, tokens_of
from tests.search.strategies import search_options, seeds, source_lengths
from tests.tiny_gpt import END, gpt_and_llama


@pytest.mark.parametrize("changed", [{}, {"tie_embeddings": False, "rotary_base": 50.0}])
def test_gpts_logits_are_those_of_transformers_llama(changed):
    (ours, theirs), (ids, mask) = gpt_and_llama(**changed), random_texts([9, 4], 14)
    assert_close(ours(ids, mask), theirs(ids, attention_mask=mask.long()).logits[mask])
    assert not [name for name, _ in ours.named_parameters() if "bias" in name]


def test_the_fused_loss_has_the_plain_ones_value_and_gradients(monkeypatch):
    for name in "LOGITS_ON_CPU", "FEWEST_ROWS":  # so that there are several parts
        monkeypatch.setattr(fused_loss, name, 256)
    model, (ids, mask) = gpt_and_llama()[0].double(), random_texts([200, 150, 256], 14)
    gold = torch.randint(14, (int(mask.sum()),))
    fused, plain = model(ids, mask, gold), cross_entropy(model(ids, mask), gold)
    assert_close(fused, plain)
    assert_close(*(torch.autograd.grad(3 * x, list(model.parameters())) for x in (fused, plain)))


def generated(theirs, prompt, options):
    """For one prompt, where transformers' lengths count all of its tokens."""
    extra = len(prompt) - 1
    lengths = {key: getattr(options, key) + extra for key in ("min_length", "max_length")}
    given = {key: x for key, x in asdict(options).items() if x is not None} | lengths
    rows = theirs.generate(prompt[None], attention_mask=prompt[None] >= 0, **given)[
        :, len(prompt) :
    ]
    return [x[: x.index(END) + 1] if END in x else x for x in rows.tolist()]


@settings(max_examples=25)
@given(seeds, source_lengths, search_options(max_beams=3), st.sampled_from([1.0, 1.5]))
def test_unequal_prompts_get_the_tokens_of_generate(seed, lengths, options, penalty):
    options = replace(
        options,
        repetition_penalty=penalty,
        max_length=min(options.max_length, 4),
        min_length=min(options.min_length, 4),
    )
    (ours, theirs), (ids, mask) = gpt_and_llama(seed), random_texts(lengths, 14)
    expected = [generated(theirs, x[real], options) for x, real in zip(ids, mask, strict=True)]
    assert tokens_of(beam_search(ours, ids, mask, options)) == expected


@settings(max_examples=25)
@given(seeds, source_lengths, search_options())
def test_gpt_decodes_the_same_with_and_without_its_cache(seed, lengths, options):
    model, batch = gpt_and_llama(seed)[0].double(), random_texts(lengths, 14)
    on, off = (beam_search(model, *batch, replace(options, use_cache=x)) for x in (True, False))
    assert tokens_of(on) == tokens_of(off)


def test_the_rotations_are_not_rounded_under_bf16_true():
    positions = torch.arange(2000)[None]
    with HalfPrecision("bf16-true").forward_context():
        found = rotations(positions, 16, 10_000.0)
    assert_close(found, rotations(positions, 16, 10_000.0), rtol=0, atol=0)

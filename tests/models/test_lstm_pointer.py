from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from seqlab.errors import InputError
from seqlab.models.lstm import LSTMSeq2Seq
from seqlab.predictors.generator import Generator
from seqlab.search.beam import beam_search
from seqlab.search.options import SearchOptions
from seqlab.tasks.seq2seq import Seq2Seq
from seqlab.training.terms import batch_loss
from tests.helpers import logged, metrics, random_texts, randomised, seq2seq_batch, tokens_of
from tests.search.strategies import search_options, seeds, source_lengths

VOCABULARY, END = 14, 1


def tiny(variant="fused", coverage=True):
    model = LSTMSeq2Seq(VOCABULARY, END, variant=variant, width=6, copy=True, coverage=coverage)
    return randomised(model)


def task_for(model, **options):
    return Seq2Seq(Generator(model, tokenizer=None, search=SearchOptions()), **options)


def by_the_paper(model, source, previous):
    """One text, step by step: its probabilities, its coverage losses, and what was copied."""
    memory, pointer = model.encode(source[None], source[None] >= 0), model.copy_pointer
    outputs, _ = model._decode(previous[None], memory, model._first_state(memory))
    values, coverage, steps = memory.values[0], torch.zeros(len(source)).double(), []
    for output in outputs[0]:
        scores = values @ pointer.query(output) + pointer.coverage_factor(output) * coverage
        attention = scores.softmax(dim=0)
        context = attention @ values
        p_gen = pointer.switch(torch.cat([output, context])).sigmoid()
        generated = model.head(output + pointer.combine(context)).softmax(dim=0)
        copied = torch.stack([attention[source == w].sum() for w in range(VOCABULARY)])
        mixed = p_gen * generated + (1 - p_gen) * copied
        steps.append((mixed, torch.minimum(attention, coverage).sum(), (1 - p_gen) * attention))
        coverage = coverage + attention
    return [torch.stack(x) for x in zip(*steps, strict=True)]


def test_a_padded_batch_follows_the_papers_equations():
    model, source, previous = tiny(), random_texts([9, 4], 6), random_texts([3, 5], 6)
    texts = [[ids[i, mask[i]] for ids, mask in (source, previous)] for i in range(2)]
    alone = [by_the_paper(model, *text) for text in texts]
    logits, coverage = model.logits_and_coverage(*source, *previous)
    assert_close(logits.exp(), torch.cat([x[0] for x in alone]))
    assert_close(coverage, torch.cat([x[1] for x in alone]))
    assert_close(logits.exp().sum(dim=1), torch.ones(8).double())


def test_the_picture_has_the_share_of_each_token_that_was_copied_from_each_position():
    model, source, target = tiny(), torch.tensor([5, 7, 5, END]), torch.tensor([5, 9, 7, END])
    previous = F.pad(target[:-1], (1, 0))
    mixed, _, copied = by_the_paper(model, source, previous)
    picture = model.attention(source, previous)
    assert_close(picture[0], copied[0] * (source == 5) / mixed[0, 5])
    assert (picture > 0).tolist() == (source == target[:, None]).tolist()


def test_coverage_is_a_loss_term_of_its_own():
    model, batch = tiny(), seq2seq_batch(*random_texts([9, 4], 6), *random_texts([3, 5], 6))
    plain, weighted = (task_for(model, coverage_weight=x) for x in (0.0, 0.5))
    previous = F.pad(batch.target[:, :-1], (1, 0))
    coverage = model.logits_and_coverage(
        batch.source, batch.source_mask, previous, batch.target_mask
    )[1].mean()
    assert_close(batch_loss(weighted, batch), batch_loss(plain, batch) + 0.5 * coverage)


@pytest.mark.parametrize("coverage", [False, True])
@pytest.mark.parametrize("variant", ["plain", "attention", "fused"])
def test_the_search_scores_a_text_as_teacher_forcing_does(variant, coverage):
    model, source = tiny(variant, coverage), random_texts([6], VOCABULARY)
    options = SearchOptions(num_beams=3, num_return_sequences=3, max_length=7, length_penalty=0.0)
    for found in beam_search(model, *source, replace(options, min_length=4))[0]:
        previous = torch.tensor([[model.start_id, *found.tokens[:-1]]])
        logits = model(*source, previous, previous >= 0)
        loss = F.nll_loss(logits, torch.tensor(found.tokens), reduction="sum")
        assert found.score == pytest.approx(-loss.item(), abs=1e-4)


@settings(max_examples=20)
@given(seeds, source_lengths, search_options(), st.booleans())
def test_the_pointer_decodes_the_same_with_and_without_its_cache(seed, lengths, options, coverage):
    torch.manual_seed(seed)
    model, batch = tiny(coverage=coverage), random_texts(lengths, VOCABULARY)
    on, off = (beam_search(model, *batch, replace(options, use_cache=x)) for x in (True, False))
    assert tokens_of(on) == tokens_of(off)


def test_coverage_needs_the_pointer():
    with pytest.raises(InputError, match="copy=true"):
        LSTMSeq2Seq(VOCABULARY, END, coverage=True)
    batch = seq2seq_batch(*random_texts([4], 6), *random_texts([3], 6))
    with pytest.raises(InputError, match="copy=true"):
        batch_loss(task_for(LSTMSeq2Seq(VOCABULARY, END), coverage_weight=1.0), batch)


@pytest.mark.slow
def test_a_run_learns_and_logs_its_coverage(cli):
    flags = "model.copy=true", "model.coverage=true", "task.coverage_weight=0.1", "seed=0"
    flags += "data.eval_size=20", "model.width=32"
    run = cli.train("experiment=toy_seq2seq", *flags, "trainer.max_steps=80", "test_before=true")
    assert metrics(run)["test/loss"] < 0.8 * metrics(run)["before/loss"]
    assert all(0 < x < 1 for x in logged(run, "train/coverage"))

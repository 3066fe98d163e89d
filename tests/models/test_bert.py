import math

import pytest
import torch
from torch.testing import assert_close

from seqlab.errors import InputError
from seqlab.models.bert import Bert, BertPretrainer, Layout, SelfAttention
from seqlab.models.bert_converter import to_transformers
from seqlab.nn.packing import Packing
from seqlab.tasks.pretraining import Pretraining
from seqlab.tasks.pretraining.mask_filler import MaskFiller
from seqlab.training.terms import batch_loss
from tests.helpers import random_texts
from tests.tiny_bert import (
    bert_batch,
    inputs_of,
    our_copy,
    our_logits,
    random_batch,
    their_bert,
    their_output,
    tokenizer,
)

CLOSE = {"atol": 1e-4, "rtol": 1e-4}


def task_of(model):
    return Pretraining(MaskFiller(model, tokenizer(), window=128))


def small(**settings):
    sizes = {"width": 12, "num_heads": 3, "num_layers": 2, "feed_forward_size": 16}
    model = BertPretrainer(vocab_size=80, **sizes | settings)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    return model


def gradients(model):
    return {name: p.grad for name, p in model.named_parameters()}


@pytest.mark.parametrize("fused", [True, False])
def test_logits_loss_and_gradients_equal_transformers(fused):
    theirs, batch = their_bert(), random_batch()
    # A rate that drops nothing still takes the path of attention with dropout.
    ours = our_copy(theirs, dropout=0.0, attention_dropout=0.0 if fused else 1e-12).train()
    output, token_logits = their_output(theirs, batch, next_sentence_label=batch.is_random)
    assert_close(our_logits(ours, batch), (token_logits, output.seq_relationship_logits), **CLOSE)

    loss = batch_loss(task_of(ours), batch)
    assert_close(loss, output.loss, **CLOSE)
    (loss + output.loss).backward()
    _, found = to_transformers({"_target_": "", "num_layers": 3}, gradients(ours))
    assert_close(found, gradients(theirs), **CLOSE)


def test_the_classifier_equals_transformers():
    theirs = their_bert("BertForSequenceClassification", num_labels=3)
    ids, mask = random_texts([7, 2, 5], 80)
    assert_close(our_copy(theirs)(ids[mask], mask.sum(1)), theirs(ids, mask).logits, **CLOSE)


def test_relative_attention_equals_a_loop_over_the_formula():
    length, heads, size = 40, 2, 3  # long enough that distances are clipped on both sides
    model = Bert(5, width=heads * size, num_heads=heads, num_layers=1, positions="relative")
    attention = SelfAttention(heads * size, heads, max_distance=16, dropout=0.0)
    x, table = torch.randn(length, heads * size), attention.relative.weight
    assert table.shape == model.blocks[0].attention.relative.weight.shape == (33, size)
    assert model.positions is None

    q, k, v = (
        f(x).view(length, heads, size) for f in (attention.query, attention.key, attention.value)
    )
    expected = torch.zeros(length, heads, size)
    for i in range(length):
        r = [table[max(-16, min(j - i, 16)) + 16] for j in range(length)]
        for h in range(heads):
            scores = [q[i, h] @ (k[j, h] + r[j]) / math.sqrt(size) for j in range(length)]
            p = torch.stack(scores).softmax(dim=0)
            expected[i, h] = sum(p[j] * (v[j, h] + r[j]) for j in range(length))

    mask, columns = torch.arange(length + 3)[None] < length, torch.arange(length + 3)
    offsets = model._offsets(columns[None], columns)
    layout = Layout(Packing(mask), Packing(mask), mask[:, None, None], offsets)
    assert_close(attention(x, x, layout), attention.out(expected.flatten(1)), **CLOSE)


@pytest.mark.parametrize("positions", ["absolute", "relative"])
def test_a_few_positions_of_a_padded_batch_equal_all_positions_of_each_text(positions):
    model, batch = small(positions=positions).eval(), random_batch([30, 6, 21], [4, 2, 3])
    found = model.encode(*inputs_of(batch), batch.masked_positions, batch.masked_weights > 0)
    for row, length in enumerate(batch.mask.sum(1)):
        ids, mask, segments = (x[row : row + 1, :length] for x in inputs_of(batch))
        whole = model.encode(ids, mask, segments, torch.arange(length)[None], mask)[0]
        used = batch.masked_weights[row] > 0
        assert_close(found[row, used], whole[batch.masked_positions[row, used]], **CLOSE)


@pytest.mark.parametrize("positions", ["absolute", "relative"])
def test_checkpointed_activations_give_the_same_gradients_from_less_saved(positions):
    def run(checkpointing):
        torch.manual_seed(0)
        model, saved = small(positions=positions, checkpoint_activations=checkpointing), []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
            loss = batch_loss(task_of(model), random_batch())
        loss.backward()
        return gradients(model), len(saved)

    (plain, kept), (recomputed, fewer) = run(False), run(True)
    assert_close(recomputed, plain, atol=0, rtol=0)
    assert fewer < kept / 2


@pytest.mark.slow
def test_a_traced_model_gives_the_same_loss_as_the_number_of_tokens_changes():
    task = task_of(small(positions="relative").eval())
    batches = random_batch(), random_batch([12, 7, 5], [1, 2, 3])
    expected = [batch_loss(task, batch) for batch in batches]
    task.model.compile(backend="eager")  # generating code would take minutes
    assert_close([batch_loss(task, batch) for batch in batches], expected)


def test_the_loss_is_finite_when_nothing_is_masked():
    model, batch = small().eval(), random_batch(counts=[0, 0, 0])
    loss = batch_loss(task_of(model), batch)
    assert_close(
        loss, torch.nn.functional.cross_entropy(our_logits(model, batch)[1], batch.is_random)
    )
    loss.backward()
    assert all(gradient.isfinite().all() for gradient in gradients(model).values())


def test_the_masked_loss_is_a_weighted_mean():
    task, batch = task_of(small().eval()), random_batch()
    weights = batch.masked_weights * torch.rand(3, 4)
    mlm = task.outcomes(batch._replace(masked_weights=weights))["mlm"]
    used = weights > 0
    logits = our_logits(task.model, batch)[0]
    each = torch.nn.functional.cross_entropy(logits, batch.masked_ids[used], reduction="none")
    assert_close(mlm.mean(mlm.losses), each @ weights[used] / weights.sum())


@pytest.mark.parametrize(
    ("preset", "count"),  # of the hub's models of these sizes, with their poolers
    [("tiny", 4_385_920), ("mini", 11_170_560), ("base", 109_482_240), ("large", 335_141_888)],
)
def test_presets_have_the_published_sizes(preset, count):
    with torch.device("meta"):
        model = Bert(30_522, preset)
    assert sum(p.numel() for p in model.parameters()) + model.width * (model.width + 1) == count


def test_large_traces_forward_and_backward_without_allocating():
    with torch.device("meta"):
        model = BertPretrainer(vocab_size=21_128, preset="large", positions="relative")
        ids, slots = (torch.empty(16, size, dtype=torch.long) for size in (128, 20))
    batch = bert_batch(ids, ids.bool(), ids, ids[:, 0], slots, slots, slots.float())
    batch_loss(task_of(model), batch).backward()
    assert all(p.grad.is_meta and p.grad.shape == p.shape for p in model.parameters())


def test_weights_start_as_a_normal_cut_at_two_deviations():
    model = BertPretrainer(vocab_size=2000, preset="tiny")
    reference = torch.nn.init.trunc_normal_(torch.empty(500_000), std=0.02, a=-0.04, b=0.04)
    for name, weight in model.named_parameters():
        if weight.numel() > 10_000:
            assert weight.abs().max() <= 0.04, name
            assert weight.std().item() == pytest.approx(reference.std().item(), rel=0.03), name
        elif weight.ndim == 1:
            assert (weight == ("norm.weight" in name)).all(), name


def test_dropout_acts_in_training_alone():
    for rates in {"dropout": 0.0}, {"attention_dropout": 0.0}:
        model, batch = small(**rates), random_batch()
        assert not torch.equal(our_logits(model, batch)[0], our_logits(model, batch)[0])
        model.eval()
        assert torch.equal(our_logits(model, batch)[0], our_logits(model, batch)[0])


def test_heads_must_divide_the_width():
    with pytest.raises(InputError, match="5 heads do not divide the width 128"):
        Bert(10, "tiny", num_heads=5)

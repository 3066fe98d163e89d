import copy
import shutil

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from seqlab.errors import InputError
from seqlab.models.lstm import LSTMSeq2Seq
from seqlab.predictors.generator import Generator
from seqlab.search.beam import beam_search
from seqlab.search.options import SearchOptions
from seqlab.tasks.seq2seq import Seq2Seq
from seqlab.training.terms import batch_loss
from tests.helpers import random_texts, seq2seq_batch, tokens_of

VARIANTS = ["plain", "attention", "fused"]


def task_for(model, **options):
    return Seq2Seq(Generator(model, tokenizer=None, search=SearchOptions()), **options)


def parity_model(variant):
    return LSTMSeq2Seq(1000, end_id=1, variant=variant, width=8, num_layers=2)


def parity_batch():
    source, target = (random_texts(torch.randint(4, 14, (8,)), 1000) for _ in range(2))
    return seq2seq_batch(*source, *target)


def parity_losses(model, batches):
    task, losses = task_for(model, loss_per="sequence"), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in batches:
        optimizer.zero_grad()
        losses.append(batch_loss(task, batch))
        losses[-1].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()
    return torch.stack(losses).detach()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("c++"), reason="torch.compile needs a C++ compiler")
@pytest.mark.parametrize("variant", ["plain", "attention"])
def test_parity_preset_compiled_saved_and_loaded(variant, tmp_path):
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()
    eager, batches = parity_model(variant), [parity_batch() for _ in range(10)]
    compiled = copy.deepcopy(eager)
    compiled.compile()

    assert_close(parity_losses(compiled, batches), parity_losses(eager, batches))
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] > 0

    torch.save(compiled.state_dict(), tmp_path / "weights.pt")
    loaded = parity_model(variant)
    loaded.load_state_dict(torch.load(tmp_path / "weights.pt"))
    options = SearchOptions(num_beams=4, max_length=10, num_return_sequences=4)
    search = batches[0].source, batches[0].source_mask, options
    assert tokens_of(beam_search(loaded, *search)) == tokens_of(beam_search(eager, *search))


@pytest.mark.parametrize("tanh", [False, True])
def test_attention_variant_follows_luong(tanh):
    model = LSTMSeq2Seq(20, end_id=1, width=6, num_layers=2, init_scale=0.8, tanh=tanh)
    source, previous = torch.randint(20, (1, 5)), torch.randint(20, (1, 4))

    encoded, (hidden, cell) = model.encoder(model.source_embedding(source[0]))
    states, feed, expected = list(zip(hidden, cell, strict=True)), torch.zeros(6), []
    for token in previous[0]:
        x = torch.cat([model.target_embedding(token), feed])
        for layer in range(2):
            states[layer] = model.decoder.cells[layer](x, states[layer])
            x = states[layer][0]
        context = (model.keys(encoded) @ x).softmax(dim=0) @ encoded
        feed = model.decoder.combine(torch.cat([context, x]))
        feed = feed.tanh() if tanh else feed
        expected.append(model.head(feed))

    assert_close(model(source, source >= 0, previous, previous >= 0), torch.stack(expected))


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("variant", VARIANTS)
def test_padding_does_not_change_the_lstms_logits_or_loss(variant, bidirectional):
    model = LSTMSeq2Seq(
        20, 1, variant=variant, width=6, init_scale=0.8, bidirectional=bidirectional
    )
    batch = seq2seq_batch(*random_texts([3, 7, 1], 20), *random_texts([5, 2, 4], 20))
    batch.source[~batch.source_mask] = 9
    batch.target[~batch.target_mask] = 9

    alone = []
    for source, source_mask, target, target_mask in zip(*vars(batch).values(), strict=True):
        source, target = source[source_mask][None], target[target_mask][None]
        alone.append(task_for(model).logits(seq2seq_batch(source, source > 0, target, target > 0)))

    assert_close(task_for(model).logits(batch), torch.cat(alone))
    total = F.cross_entropy(torch.cat(alone), batch.target[batch.target_mask], reduction="sum")
    assert_close(batch_loss(task_for(model), batch), total / 11)
    assert_close(batch_loss(task_for(model, loss_per="sequence"), batch), total / 3)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_parameter_gets_a_gradient(variant):
    model = parity_model(variant)
    batch_loss(task_for(model), parity_batch()).backward()
    assert [name for name, p in model.named_parameters() if p.grad is None] == []


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_lstm_starts_with_small_weights_and_an_open_forget_gate(variant):
    weights = LSTMSeq2Seq(50, 1, variant=variant, width=16, init_scale=0.05).state_dict()
    for name, x in weights.items():
        if x.ndim == 2:
            assert 0.04 < x.abs().max() <= 0.05, name
        elif "bias_ih" in name:
            total = x + weights[name.replace("bias_ih", "bias_hh")]
            assert total.tolist() == [0] * 16 + [1] * 16 + [0] * 32, name


def test_tied_embeddings_are_one_table():
    model = LSTMSeq2Seq(50, 1, width=16, tie_embeddings=True)
    assert [p.shape for p in model.parameters() if len(p) == 50] in (
        [(50, 16), (50,)],
        [(50,), (50, 16)],
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"width": 7, "bidirectional": True}, "even"),
        ({"variant": "fused", "num_layers": 1}, "num_layers"),
        ({"variant": "plain", "tanh": True}, "tanh"),
        ({"width": 0}, "width"),
    ],
)
def test_impossible_shapes_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        LSTMSeq2Seq(50, 1, **settings)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("lengths", [[4, 4], [4, 2]])  # equal lengths take another kernel
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_lstms_loss_under_autocast_is_close_to_float32s(variant, lengths, dtype):
    task = task_for(parity_model(variant))
    batch = seq2seq_batch(*random_texts(lengths, 1000), *random_texts(lengths, 1000))
    with torch.autocast("cpu", dtype):
        loss = batch_loss(task, batch)
    loss.backward()
    assert_close(loss, batch_loss(task, batch), rtol=0.01, atol=0)

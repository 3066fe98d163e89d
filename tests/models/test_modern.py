import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from seqlab.models.modern import ModernEncoder
from tests.helpers import best, logged, metrics, random_texts, randomised, stored

BRIEF = "seed=0", "data.train_size=64", "data.eval_size=10", "model.width=16"
PRETRAINING = "model=modern", *BRIEF, "max_source_length=32", "trainer.max_epochs=1"


def tiny():
    return randomised(ModernEncoder(14, width=8, num_heads=2, feed_forward_size=12))


@settings(max_examples=15)
@given(st.lists(st.integers(1, 11), min_size=1, max_size=4), st.booleans())
def test_a_text_is_read_alike_alone_and_in_a_batch_on_either_path(lengths, padded):
    model, (ids, mask) = tiny(), random_texts(lengths, 14)
    alone = [
        model.encode(x[None, :n], mask[:1, :n] | True)[0] for x, n in zip(ids, lengths, strict=True)
    ]
    model.padded = padded
    states = model.encode(ids, mask)
    assert_close(states[mask], torch.cat(alone))
    assert not states[~mask].any()


@pytest.mark.parametrize("padded", [False, True])
def test_an_empty_text_has_no_states_and_spoils_no_gradient(padded):
    model, (ids, mask) = tiny(), random_texts([4, 0], 14)
    model.padded = padded
    states = model.encode(ids, mask)
    states.sum().backward()
    assert not states[1].any() and all(x.grad.isfinite().all() for x in model.parameters())


def test_the_first_token_sees_the_last_and_the_order():
    model, mask = tiny(), torch.ones(3, 4, dtype=torch.bool)
    first = model.encode(torch.tensor([[2, 3, 4, 5], [2, 3, 4, 6], [2, 4, 3, 5]]), mask)[:, 0]
    assert not torch.allclose(first[0], first[1]) and not torch.allclose(first[0], first[2])


@pytest.mark.slow
def test_a_uniform_guess_costs_the_log_of_the_vocabulary_in_each_term(cli):
    run = cli.train(*PRETRAINING, "task.bag_weight=0.5", "test_before=true")
    uniform = torch.tensor(len(stored(run)["state_dict"]["model.token_bias"])).log().item()
    before = [metrics(run)[f"before/{name}"] for name in ("mlm_loss", "bag_loss", "loss")]
    assert before == pytest.approx([uniform, uniform, 1.5 * uniform])


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["data.num_workers=2", "trainer.accumulate_grad_batches=2"]])
def test_the_masking_rate_falls_in_training_and_not_in_validation(cli, flags):
    flags = *PRETRAINING, *flags, "trainer.log_every_n_steps=1", "test_before=true"
    falling = cli.train(*flags, "task.initial_mask_rate=0.6", "task.whole_words=true")
    shares = logged(falling, "train/masked_share")  # of all tokens, with [CLS] and [SEP]
    assert [shares[0], shares[-1]] == pytest.approx([0.6 * 0.92, 0.15 * 0.92], abs=0.03)
    assert shares == sorted(shares, reverse=True)
    key = "before/unigram_entropy"  # of the tokens that were chosen
    assert metrics(falling)[key] == metrics(cli.train(*flags))[key]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["modern_classifier", "modern_tagger"])
def test_init_from_brings_the_encoder_and_its_shape(cli, trained, model):
    source = trained(*PRETRAINING)
    run = cli.train_briefly(f"model={model}", f"init_from={best(source)}", "optimizer.lr=0")
    ours, theirs = (stored(x)["state_dict"] for x in (run, source))
    new = {name.split(".")[1] for name in ours.keys() - theirs.keys()}
    assert len(new) == 1 and ours["model.norm.weight"].shape == (16,)
    assert all(torch.equal(ours[name], theirs[name]) for name in ours.keys() & theirs.keys())


@pytest.mark.slow
def test_the_modern_encoder_has_no_next_sentence_head(cli):
    assert "task.next_sentence=false" in cli.error("train", *PRETRAINING, "task.next_sentence=true")

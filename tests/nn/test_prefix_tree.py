import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from seqlab.nn.prefix_tree import prefix_tree
from seqlab.nn.sequences import pad
from seqlab.search.beam import beam_search
from seqlab.search.options import SearchOptions
from tests.helpers import tokens_of

pytest.importorskip("transformers")
from seqlab.models.hf_causal import TREE_TYPES, HfCausal

TOKEN_AND_IS_WANTED = st.tuples(st.integers(0, 2), st.booleans())
IDS, REAL = pad([[5, 6, 7, 8, 9], [3, 4], [5, 6, 7, 2], [5, 6], [5, 6, 7, 8, 9], [3, 6, 7]])
WANTED = REAL & (torch.arange(5) >= torch.tensor([[2], [0], [2], [1], [4], [3]]))
SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "head_dim": 4}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}


@given(st.lists(st.lists(TOKEN_AND_IS_WANTED, min_size=1, max_size=5), min_size=1, max_size=6))
def test_a_tree_has_one_node_for_each_prefix_that_a_wanted_position_needs(texts):
    ids, wanted = (pad([[x[part] for x in text] for text in texts])[0] for part in (0, 1))
    tree, rows = prefix_tree(ids, wanted.bool()), ids.tolist()
    owners = (tree.places // tree.nodes.size(1)).tolist()
    prefixes = [tuple(rows[i][: n + 1]) for i, n in zip(owners, tree.positions, strict=True)]

    asked = [tuple(rows[i][: n + 1]) for i, n in wanted.nonzero().tolist()]
    assert [prefixes[node] for node in tree.wanted] == asked
    needed = {x[:n] for x in asked for n in range(1, len(x) + 1)} | {(x[0],) for x in rows}
    assert sorted(prefixes) == sorted(needed)
    for i, last in wanted.nonzero().tolist():  # attention finds each earlier token of a text
        assert [prefixes[x][-1] for x in tree.nodes[i, : last + 1]] == rows[i][: last + 1]


def with_tree_and_without(kind, **settings):
    config = {"model_type": kind, "pad_token_id": 0} | SIZES | settings
    ours, plain = (HfCausal(config, vocab_size=12, end_id=1).eval() for _ in range(2))
    plain.inner.set_attn_implementation("eager")
    plain.load_state_dict(ours.state_dict())
    return ours, plain


def assert_same_logits_and_gradients(ours, plain):
    found, wanted = ours(IDS, WANTED), plain.inner(input_ids=IDS).logits[WANTED]
    assert_close(found, wanted, rtol=1e-4, atol=1e-5)
    weights = torch.randn_like(found)
    gradients = (
        torch.autograd.grad((logits * weights).sum(), [*model.parameters()])
        for logits, model in ((found, ours), (wanted, plain))
    )
    assert_close(*gradients, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "kind", [pytest.param(x, marks=[pytest.mark.slow] * (x != "llama")) for x in TREE_TYPES]
)
def test_a_model_computes_the_same_on_a_tree_and_reads_each_shared_token_once(kind):
    ours, plain = with_tree_and_without(kind)
    read = []
    ours.inner.get_input_embeddings().register_forward_pre_hook(lambda _, x: read.append(x[0]))
    assert_same_logits_and_gradients(ours, plain)
    assert read[0].tolist() == [[3, 4, 5, 6, 7, 2, 8, 9]]

    options = SearchOptions(num_beams=2, max_length=5)
    with torch.no_grad():
        written = [tokens_of(beam_search(x, IDS, REAL, options)) for x in (ours, plain)]
    assert written[0] == written[1]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "settings"), [("mistral", {"sliding_window": 2}), ("bloom", {})])
def test_a_sliding_window_and_an_unlisted_model_get_the_padded_batch(kind, settings):
    assert_same_logits_and_gradients(*with_tree_and_without(kind, **settings))


@pytest.mark.slow
def test_a_tree_serves_recomputed_activations_and_a_batch_with_nothing_wanted():
    ours, plain = with_tree_and_without("llama")
    ours.inner.gradient_checkpointing_enable()
    assert_same_logits_and_gradients(ours.train(), plain)
    assert ours(IDS, torch.zeros_like(WANTED)).shape == (0, 12)


@pytest.mark.parametrize(
    "kind", [pytest.param(x, marks=[pytest.mark.slow] * (x != "llama")) for x in TREE_TYPES]
)
@pytest.mark.parametrize("has_frozen_head", [False, True])
def test_the_fused_loss_is_the_cross_entropy_of_the_logits(kind, has_frozen_head):
    model, gold = with_tree_and_without(kind)[0], torch.randint(12, (int(WANTED.sum()),))
    model.inner.get_output_embeddings().requires_grad_(not has_frozen_head)
    trained = [x for x in model.parameters() if x.requires_grad]
    losses = model(IDS, WANTED, gold), torch.nn.functional.cross_entropy(model(IDS, WANTED), gold)
    assert_close(*((x, torch.autograd.grad(x, trained)) for x in losses), rtol=1e-4, atol=1e-4)

"""Tiny random T5s from transformers, which is the oracle for ours."""

import pytest
import torch

from seqlab.models.t5_converter import from_transformers
from seqlab.settings.instantiate import instantiate

transformers = pytest.importorskip("transformers")

START, END = 0, 1
KINDS = {
    "original": {"feed_forward_proj": "relu", "tie_word_embeddings": True},
    "gated": {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
    "gated, tied": {"feed_forward_proj": "gated-silu", "tie_word_embeddings": True},
    "untied": {"feed_forward_proj": "gelu", "tie_word_embeddings": False},
}


def their_t5(kind="original", seed=0, vocab_size=24):
    torch.manual_seed(seed)
    config = transformers.T5Config(
        vocab_size=vocab_size,
        d_model=12,
        d_kv=5,  # so that the heads together are not as wide as the model
        num_heads=3,
        d_ff=16,
        num_layers=3,
        num_decoder_layers=2,  # generate fails on a decoder that is deeper than its encoder
        relative_attention_num_buckets=8,
        relative_attention_max_distance=9,  # so that short texts reach the last bucket
        decoder_start_token_id=START,
        **KINDS[kind],
    )
    model = transformers.T5ForConditionalGeneration(config).eval()
    if not KINDS[kind]["tie_word_embeddings"]:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.detach().clone())
    # At the usual scale a random T5 only repeats its input, and its norms are all alike.
    for name, weight in model.named_parameters():
        torch.nn.init.normal_(weight, mean=float("layer_norm" in name), std=0.5)
    return model


def our_copy(theirs):
    architecture, weights, *_ = from_transformers(theirs.config.to_dict(), theirs.state_dict())
    ours = instantiate(architecture, "model")
    ours.load_state_dict(weights)
    return ours.eval(), architecture


def their_logits(theirs, source, source_mask, previous, target_mask):
    return theirs(source, source_mask, decoder_input_ids=previous).logits[target_mask]


def generated(theirs, source, mask, **options):
    """Each returned sequence without its start token, and without the padding after its end."""
    options = {key: x for key, x in options.items() if x is not None or key == "top_k"}
    if options["num_beams"] == 1:
        options |= {"early_stopping": False, "length_penalty": 1.0}  # or transformers objects
    rows = theirs.generate(source, attention_mask=mask, **options)[:, 1:].tolist()
    ends = options.get("eos_token_id", [END])
    return [row[: next((i + 1 for i, x in enumerate(row) if x in ends), None)] for row in rows]

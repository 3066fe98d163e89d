"""A tiny random GPT, and the same weights as transformers' Llama, which is the oracle for ours."""

import pytest
import torch

from seqlab.models.gpt import Gpt
from seqlab.models.gpt_converter import to_transformers

transformers = pytest.importorskip("transformers")

END = 1
SIZES = {"vocab_size": 14, "end_id": END, "width": 12, "num_heads": 2, "feed_forward_size": 10}


def gpt_and_llama(seed=0, **settings):
    torch.manual_seed(seed)
    ours = Gpt(**SIZES, **settings)
    for name, weight in ours.named_parameters():  # at the usual scale attention is flat
        torch.nn.init.normal_(weight, mean=float("norm" in name), std=0.4)
    config, weights = to_transformers(SIZES | settings, ours.state_dict())
    theirs = transformers.LlamaForCausalLM(transformers.LlamaConfig.from_dict(config))
    missing, unexpected = theirs.load_state_dict(weights, strict=False)
    assert not unexpected and set(missing) <= {"lm_head.weight"}
    return ours.eval(), theirs.eval()

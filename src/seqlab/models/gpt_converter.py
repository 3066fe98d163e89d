"""Write our GPT as transformers' Llama, which has the same layers."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from seqlab.models.gpt import Gpt
from seqlab.settings.instantiate import parameters

SETTINGS = {
    "vocab_size": "vocab_size",
    "width": "hidden_size",
    "num_layers": "num_hidden_layers",
    "num_heads": "num_attention_heads",
    "feed_forward_size": "intermediate_size",
    "max_positions": "max_position_embeddings",
    "rotary_base": "rope_theta",
    "norm_eps": "rms_norm_eps",
    "tie_embeddings": "tie_word_embeddings",
    "end_id": "eos_token_id",
}
BLOCK = {
    "attention_norm": "input_layernorm",
    "attention.query": "self_attn.q_proj",
    "attention.key": "self_attn.k_proj",
    "attention.value": "self_attn.v_proj",
    "attention.out": "self_attn.o_proj",
    "feed_forward_norm": "post_attention_layernorm",
    "gate": "mlp.gate_proj",
    "up": "mlp.up_proj",
    "down": "mlp.down_proj",
}


def to_transformers(
    model: Mapping[str, Any], weights: Mapping[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Their config.json and tensors."""
    model = {name: x.default for name, x in parameters(Gpt).items()} | dict(model)
    config = {theirs: model[ours] for ours, theirs in SETTINGS.items()}
    config |= {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}
    config |= dict.fromkeys(["bos_token_id", "pad_token_id"], model["end_id"])
    names = {"embedding": "model.embed_tokens", "norm": "model.norm"}
    names |= {} if model["tie_embeddings"] else {"head": "lm_head"}
    for i in range(model["num_layers"]):
        names |= {f"blocks.{i}.{x}": f"model.layers.{i}.{y}" for x, y in BLOCK.items()}
    return config, {f"{y}.weight": weights[f"{x}.weight"].clone() for x, y in names.items()}

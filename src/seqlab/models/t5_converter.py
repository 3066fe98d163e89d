"""Translate T5's settings and weights between transformers' names and ours."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from seqlab.interop.defaults import Translated
from seqlab.interop.storage import refuse_missing, refuse_spare
from seqlab.models.hub_tasks import SEQ2SEQ

# Ours: theirs, and what transformers assumes when config.json is silent.
SETTINGS = {
    "vocab_size": ("vocab_size", 32128),
    "end_id": ("eos_token_id", 1),
    "start_id": ("decoder_start_token_id", 0),
    "width": ("d_model", 512),
    "num_heads": ("num_heads", 8),
    "head_size": ("d_kv", 64),
    "feed_forward_size": ("d_ff", 2048),
    "encoder_layers": ("num_layers", 6),
    "decoder_layers": ("num_decoder_layers", None),
    "num_buckets": ("relative_attention_num_buckets", 32),
    "max_distance": ("relative_attention_max_distance", 128),
    "norm_eps": ("layer_norm_epsilon", 1e-6),
    "dropout": ("dropout_rate", 0.1),
}
EMBEDDINGS = "shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"
# T5 has no limit of its own, but attention's cost is quadratic.
DEFAULTS: dict[str, Any] = {"task": SEQ2SEQ, "max_source_length": 1024}
SOURCE_BYTES = 2**30


def from_transformers(config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Translated:
    found = {key: value for key, value in config.items() if value is not None}
    claims_tie = found.get("tie_word_embeddings", True)
    # safetensors keeps a tied weight under just one of its names, and not always the first.
    aliases = [x for x in (*EMBEDDINGS, *["lm_head.weight"] * claims_tie) if x in tensors]
    if aliases:
        tensors = {**tensors, "shared.weight": tensors[aliases[0]]}
    model = {ours: found.get(theirs, default) for ours, (theirs, default) in SETTINGS.items()}
    model["decoder_layers"] = model["decoder_layers"] or model["encoder_layers"]
    kind = found.get("feed_forward_proj", "relu")
    activation = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    model["activation"] = found.get("dense_act_fn", activation)
    model["gated"] = kind.startswith("gated-")

    # transformers 5 writes tie_word_embeddings=true for every T5, so only a false can be believed.
    head = tensors.get("lm_head.weight")
    model["scale_output"] = found.get("scale_decoder_outputs", claims_tie)
    model["tie_embeddings"] = claims_tie and (
        head is None or torch.equal(head, tensors.get("shared.weight", head))
    )

    names = weight_names(model)
    needed = [name for parts in names.values() for name in parts]
    refuse_missing([name for name in needed if name not in tensors], "T5ForConditionalGeneration")
    # Old checkpoints carry a bias for cross-attention that was never used.
    refuse_spare([x for x in tensors if ".block." in x and x not in needed and "_bias" not in x])
    weights = {
        ours: torch.cat([tensors[name] for name in theirs]) if theirs[1:] else tensors[theirs[0]]
        for ours, theirs in names.items()
    }
    weights.setdefault("head.weight", weights["embedding.weight"])
    return Translated(
        {"_target_": "seqlab.models.t5.T5", **model},
        weights,
        DEFAULTS | {"data": _batching(model)},
        labels=[],
    )


def _batching(model: Mapping[str, Any]) -> dict[str, Any]:
    """More texts at a time make a search's matrix products faster, if their keys and values fit."""
    per_token = 2 * 4 * model["decoder_layers"] * model["num_heads"] * model["head_size"]  # bytes
    fits = 32 * DEFAULTS["max_source_length"] * per_token <= SOURCE_BYTES
    return {"batch_size": 32 if fits else 16, "max_tokens": None}


def to_transformers(
    model: Mapping[str, Any], weights: Mapping[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Their config.json and tensors."""
    config = {theirs: model[ours] for ours, (theirs, _) in SETTINGS.items()}
    config |= {
        "model_type": "t5",
        "architectures": ["T5ForConditionalGeneration"],
        "is_encoder_decoder": True,
        "pad_token_id": model["start_id"],
        "feed_forward_proj": ("gated-" if model["gated"] else "") + model["activation"],
        "dense_act_fn": model["activation"],
        "tie_word_embeddings": model["tie_embeddings"],
        "scale_decoder_outputs": model["scale_output"],
    }
    tensors = {
        name: part.clone()  # safetensors refuses views of one tensor
        for ours, theirs in weight_names(model).items()
        for name, part in zip(theirs, weights[ours].chunk(len(theirs)), strict=True)
    }
    return config, tensors


def weight_names(model: Mapping[str, Any]) -> dict[str, list[str]]:
    """Each of our weights, and those of theirs that are stacked to make it."""
    names = {"embedding": ["shared"]} | ({} if model["tie_embeddings"] else {"head": ["lm_head"]})
    for stack in "encoder", "decoder":
        names[f"{stack}_bias"] = [f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"]
        names[f"{stack}_norm"] = [f"{stack}.final_layer_norm"]
        up = ["wi_0", "wi_1"] if model["gated"] else ["wi"]
        own = "own", "SelfAttention", {"qkv": ["q", "k", "v"], "out": ["o"]}
        cross = "cross", "EncDecAttention", {"q": ["q"], "kv": ["k", "v"], "out": ["o"]}
        dense = "dense", "DenseReluDense", {"up": up, "down": ["wo"]}
        layers = [own, dense] if stack == "encoder" else [own, cross, dense]
        for block in range(model[f"{stack}_layers"]):
            for number, (layer, kind, linears) in enumerate(layers):
                ours, theirs = f"{stack}.{block}.{layer}", f"{stack}.block.{block}.layer.{number}"
                names[f"{ours}.norm"] = [f"{theirs}.layer_norm"]
                for name, parts in linears.items():
                    names[f"{ours}.{name}"] = [f"{theirs}.{kind}.{part}" for part in parts]
    return {f"{ours}.weight": [f"{x}.weight" for x in theirs] for ours, theirs in names.items()}

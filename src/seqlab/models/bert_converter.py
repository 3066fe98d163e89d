"""Translate BERT's settings and weights between transformers' names and ours."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from seqlab.errors import InputError
from seqlab.interop.defaults import Translated
from seqlab.interop.storage import refuse_missing, refuse_spare
from seqlab.models.bert import with_preset
from seqlab.models.hub_tasks import REGRESSION, TAGGING, labelling_task

PRETRAINER, CLASSIFIER = "seqlab.models.bert.BertPretrainer", "seqlab.models.bert.BertClassifier"
TAGGER = "seqlab.models.bert_tagger.BertTagger"
PRETRAINING = {
    "_target_": "seqlab.tasks.pretraining.Pretraining",
    "predictor": {"_target_": "seqlab.tasks.pretraining.mask_filler.MaskFiller"},
    "data_module": {"_target_": "seqlab.tasks.pretraining.data.PretrainingData"},
}
# Ours: theirs, and what transformers assumes when config.json is silent.
SETTINGS = {
    "vocab_size": ("vocab_size", 30522),
    "num_layers": ("num_hidden_layers", 12),
    "width": ("hidden_size", 768),
    "num_heads": ("num_attention_heads", 12),
    "feed_forward_size": ("intermediate_size", 3072),
    "max_positions": ("max_position_embeddings", 512),
    "num_segments": ("type_vocab_size", 2),
    "norm_eps": ("layer_norm_eps", 1e-12),
    "dropout": ("hidden_dropout_prob", 0.1),
    "attention_dropout": ("attention_probs_dropout_prob", 0.1),
}
FIXED = {
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "tie_word_embeddings": True,
}
BLOCK = {
    "attention.query": "attention.self.query",
    "attention.key": "attention.self.key",
    "attention.value": "attention.self.value",
    "attention.out": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "output_norm": "output.LayerNorm",
}


def _layers(layers: Mapping[str, str]) -> dict[str, str]:
    kinds = "weight", "bias"
    return {f"{ours}.{x}": f"{theirs}.{x}" for ours, theirs in layers.items() for x in kinds}


POOLER = _layers({"pooler": "bert.pooler.dense"})
NEXT_SENTENCE = POOLER | _layers({"next_sentence": "cls.seq_relationship"})
LABELS = POOLER | _layers({"classifier": "classifier"})
TAGS = _layers({"tagger": "classifier"})
MASKED_LM = {"token_bias": "cls.predictions.bias"} | _layers(
    {
        "transform": "cls.predictions.transform.dense",
        "transform_norm": "cls.predictions.transform.LayerNorm",
    }
)


def encoder_names(num_layers: int) -> dict[str, str]:
    names = {
        "tokens.weight": "bert.embeddings.word_embeddings.weight",
        "segments.weight": "bert.embeddings.token_type_embeddings.weight",
        "positions.weight": "bert.embeddings.position_embeddings.weight",
    }
    layers = {"embedding_norm": "bert.embeddings.LayerNorm"}
    for i in range(num_layers):
        layers |= {f"blocks.{i}.{x}": f"bert.encoder.layer.{i}.{y}" for x, y in BLOCK.items()}
    return names | _layers(layers)


def from_transformers(config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Translated:
    for key, value in FIXED.items():
        if config.get(key, value) != value:
            raise InputError(
                f"it has {key}={config[key]}, and our BERT only {value}: "
                "model=hf_classifier can fine-tune it."
            )
    model = {ours: config.get(theirs, default) for ours, (theirs, default) in SETTINGS.items()}
    tensors = {_todays_name(name): tensor for name, tensor in tensors.items()}
    names = encoder_names(model["num_layers"])
    refuse_missing([name for name in names.values() if name not in tensors], "BERT")
    refuse_spare([x for x in tensors if ".layer." in x and x not in names.values()])

    def has(head: Mapping[str, str]) -> bool:
        return all(name in tensors for name in head.values())

    (task, labels), lacks = labelling_task(config), None
    kind, head = (TAGGER, TAGS) if task == TAGGING else (CLASSIFIER, LABELS)
    if (labels or task == REGRESSION) and has(head):
        model |= {"_target_": kind, "num_classes": len(labels) or 1}
        names |= head
    else:
        task, labels = PRETRAINING | {"next_sentence": has(NEXT_SENTENCE)}, []
        model |= {"_target_": PRETRAINER, "next_sentence": has(NEXT_SENTENCE)}
        if has(MASKED_LM):
            names |= MASKED_LM | (NEXT_SENTENCE if has(NEXT_SENTENCE) else {})
        else:
            names, lacks = names | (POOLER if has(POOLER) else {}), "a head that a task takes"
    weights = {ours: tensors[theirs] for ours, theirs in names.items()}
    copies = "position_ids", "predictions.decoder.weight"  # a constant, and the tied embeddings
    spare = {x: tensors[x] for x in tensors if x not in names.values() and not x.endswith(copies)}
    return Translated(model, weights, {"task": task}, labels, lacks, spare)


def to_transformers(
    model: Mapping[str, Any], weights: Mapping[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Their config.json and tensors."""
    if model.get("positions") == "relative":
        raise InputError(
            "its relative positions add a learned term to both keys and values, and transformers' "
            "BERT has no place for those weights. Train with model.positions=absolute to export."
        )
    model = {**model, **with_preset(**{"preset": "base", **model})}
    config = {theirs: model.get(ours, default) for ours, (theirs, default) in SETTINGS.items()}
    if model["_target_"] == CLASSIFIER:
        kind, head = "BertForSequenceClassification", LABELS
    elif model["_target_"] == TAGGER:
        kind, head = "BertForTokenClassification", TAGS
    elif "next_sentence.weight" in weights:
        kind, head = "BertForPreTraining", MASKED_LM | NEXT_SENTENCE
    else:
        kind, head = "BertForMaskedLM", MASKED_LM
    config |= FIXED | {"model_type": "bert", "architectures": [kind], "pad_token_id": 0}
    names = encoder_names(model["num_layers"]) | head
    return config, {theirs: weights[ours].clone() for ours, theirs in names.items()}


def _todays_name(name: str) -> str:
    """A bare BertModel has no prefix, and the first BERTs have TensorFlow's names for norms."""
    if name.startswith(("embeddings.", "encoder.", "pooler.")):
        name = f"bert.{name}"
    name = name.replace("predictions.decoder.bias", "predictions.bias")
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")

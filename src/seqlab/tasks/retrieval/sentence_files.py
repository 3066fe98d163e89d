"""The files by which sentence-transformers embeds queries and passages as the task does."""

from collections.abc import Mapping
from typing import Any

from seqlab.errors import InputError

SETTINGS = "config_sentence_transformers.json"
MODULES = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}


def own_prefixes(files: Mapping[str, Any], query: str | None, passage: str | None) -> list[str]:
    """Those that are not given are the model's prompts."""
    prompts = files.get(SETTINGS, {}).get("prompts") or {}
    for_passages = (prompts.get(name) for name in ("document", "passage", "corpus"))
    usual = prompts.get("query"), next(filter(None, for_passages), None)
    return [(own or "") if x is None else x for x, own in zip([query, passage], usual, strict=True)]


def own_similarity(files: Mapping[str, Any]) -> str:
    kind = files.get(SETTINGS, {}).get("similarity_fn_name") or "cosine"
    if kind not in ("cosine", "dot", "dot_product", "euclidean", "manhattan"):
        raise InputError(f"This model ranks by {kind!r}: use sentence-transformers for it.")
    return str(kind)


def sentence_files(config: Mapping[str, Any], files: Mapping[str, Any]) -> dict[str, Any]:
    task, model = config["task"], files["config.json"]
    prefixes = own_prefixes(files, task.get("query_prefix"), task.get("passage_prefix"))
    prompts = {
        x: config["prefix"] + y for x, y in zip(["query", "document"], prefixes, strict=True)
    }
    added = {
        SETTINGS: files.get(SETTINGS, {})
        | {"prompts": prompts, "similarity_fn_name": own_similarity(files)}
    }
    if limit := config["max_source_length"]:
        name = "sentence_bert_config.json"
        added[name] = files.get(name, {}) | {"max_seq_length": limit}
    if "modules.json" in files:
        return added
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(MODULES.items())
    ]
    width = model.get("hidden_size") or model.get("dim") or model.get("d_model")
    pooling = {"word_embedding_dimension": width, "pooling_mode_mean_tokens": True}
    return added | {"modules.json": modules, "1_Pooling/config.json": pooling}

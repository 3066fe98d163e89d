"""The settings that a hub model's makers published beside its weights.

A checkpoint keeps these files as `hub_files`, so that `embed` follows them, and an export has them.
"""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqlab.interop.storage import read_json
from seqlab.predictors.embedder import Embedding

log = logging.getLogger(__name__)

Files = dict[str, Any]  # by name: a JSON file's value, or a template's text

TOKENIZER = ["tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"]
TOKENIZER += ["additional_chat_templates/*.jinja"]
SENTENCE = ["modules.json", "sentence_*_config.json", "config_sentence_transformers.json"]
SENTENCE += ["*_Pooling/config.json"]
PATTERNS = "config.json", "generation_config.json", *TOKENIZER, *SENTENCE
# sentence-transformers' names for its kinds of pooling, by those of its older files.
POOLINGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}


def read_published(folder: Path) -> Files:
    paths = (path for pattern in PATTERNS for path in sorted(folder.glob(pattern)))
    return {
        path.relative_to(folder).as_posix(): (
            read_json(path, list if path.name == "modules.json" else dict)
            if path.suffix == ".json"
            else path.read_text(encoding="utf-8")
        )
        for path in paths
    }


def to_export(files: Files) -> Files:
    """The tokenizer's and sentence-transformers' files. A checkpoint cannot choose other names."""
    patterns = [*TOKENIZER]
    if unknown := embedding_of(files).unknown_modules:
        log.warning("The export is no sentence-transformers model: it lacks %s.", unknown[0])
    else:
        patterns += SENTENCE
    allowed = "|".join(re.escape(pattern).replace(r"\*", r"[\w-]+") for pattern in patterns)
    return {name: content for name, content in files.items() if re.fullmatch(allowed, name)}


def embedding_of(files: Files) -> Embedding:
    """What sentence-transformers would do with these files."""
    modules = {x["type"].rpartition(".")[2]: x["path"] for x in files.get("modules.json", [])}
    if not modules:
        return Embedding()
    pooling = files.get(f"{modules.get('Pooling')}/config.json", {})
    encoder: Files = next((x for name, x in files.items() if name.startswith("sentence_")), {})
    whole = files.get("config_sentence_transformers.json", {})
    older = [name for key, name in POOLINGS.items() if pooling.get(f"pooling_mode_{key}")]
    modes = pooling.get("pooling_mode") or older or "mean"
    tokenizers_limit = files.get("tokenizer_config.json", {}).get("model_max_length")
    return Embedding(
        poolings=[modes] if isinstance(modes, str) else modes,
        normalise="Normalize" in modules,
        max_length=encoder.get("max_seq_length") or tokenizers_limit,
        lowercase=encoder.get("do_lower_case", False),
        prefix=(whole.get("prompts") or {}).get(whole.get("default_prompt_name"), ""),
        pools_prefix=pooling.get("include_prompt", True),
        width=whole.get("truncate_dim"),
        unknown_modules=[x for x in modules if x not in ("Transformer", "Pooling", "Normalize")],
    )


def marks_the_targets_language(files: Files) -> bool:
    """As mBART's and NLLB's tokenizers do, which then tokenise a target unlike a source."""
    settings: Mapping[str, Any] = files.get("tokenizer_config.json", {})
    return "tgt_lang" in settings and (settings["tgt_lang"] or "") != settings.get("src_lang")

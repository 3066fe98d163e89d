"""Read and describe tokenizers as transformers keeps them."""

import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, pre_tokenizers, processors

from seqlab.data.preprocess import Preprocessor
from seqlab.data.tokenizers import SPACED
from seqlab.errors import InputError, brief
from seqlab.interop.storage import fetch, read_json

log = logging.getLogger(__name__)

TOKENIZER_FILES = "tokenizer*.json", "vocab.*", "merges.txt", "*_tokens*.json", "*.model"
SPARE_ROWS = 512  # weights often round their vocabulary up, but not by more


@dataclass
class PretrainedTokenizer:
    """The recipe that fits nothing, and takes the tokenizer of a hub model or a folder."""

    name: str
    text: str = field(init=False)  # so that the cache notices a changed file
    revision: str | None = None

    def __post_init__(self) -> None:
        try:
            folder = fetch(self.name, "config.json", *TOKENIZER_FILES, revision=self.revision)
            self.text = read_tokenizer(folder).to_str()
        except InputError as error:
            raise InputError(f"Cannot load {self.name}: {error}") from error

    def fit(self, texts: Iterable[list[str]]) -> Tokenizer:
        return Tokenizer.from_str(self.text)


def read_tokenizer(folder: Path) -> Tokenizer:
    path = folder / "tokenizer.json"
    older = not path.exists() and any([*folder.glob("vocab.*"), *folder.glob("*.model")])
    needed = "transformers", *["sentencepiece"] * any(folder.glob("*.model"))
    if older and not all(map(find_spec, needed)):
        raise InputError(
            f"it has no tokenizer.json, and its older files need {' and '.join(needed)}: install "
            "seqlab's hf extra."
        )
    try:
        tokenizer = _from_transformers(folder) if older else Tokenizer.from_file(str(path))
        # Such a file puts a space after each special token, and transformers may not.
        if "Prepend(" in repr(tokenizer.normalizer) and find_spec("transformers"):
            tokenizer = _from_transformers(folder)
    except Exception as error:  # `tokenizers` raises nothing narrower
        raise InputError(
            f"tokenizer.json is missing or damaged ({brief(error)}): write it with "
            "AutoTokenizer's save_pretrained."
        ) from error
    # The file may remember these from its last use; cutting and padding are done elsewhere.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    settings = read_json(path) if (path := folder / "tokenizer_config.json").is_file() else {}
    # For XLM-R, and for the tokenizers with sentinel tokens, transformers drops the white space
    # around words, whatever tokenizer.json says.
    drops_spaces = "extra_ids" in settings or "XLMR" in str(settings.get("tokenizer_class"))
    if drops_spaces and isinstance(tokenizer.pre_tokenizer, pre_tokenizers.Metaspace):
        steps = [pre_tokenizers.WhitespaceSplit(), tokenizer.pre_tokenizer]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    if settings.get("clean_up_tokenization_spaces") and tokenizer.decoder is not None:
        closing_up = [decoders.Replace(spaced, spaced.strip()) for spaced in SPACED]
        tokenizer.decoder = decoders.Sequence([tokenizer.decoder, decoders.Fuse(), *closing_up])
    return tokenizer


def _from_transformers(folder: Path) -> Tokenizer:
    """Older models have only word lists or a SentencePiece file, which transformers converts."""
    from transformers import AutoTokenizer

    return Tokenizer.from_str(
        AutoTokenizer.from_pretrained(folder, trust_remote_code=False).backend_tokenizer.to_str()
    )


def fitted_to(tokenizer: Tokenizer, vocab_size: int) -> Tokenizer:
    """Without special tokens that the weights have no row for, such as bart-large-cnn's <mask>."""
    added = tokenizer.get_added_tokens_decoder().items()
    if spare := {token.content for i, token in added if token.special and i >= vocab_size}:
        layout = json.loads(tokenizer.to_str())
        layout["added_tokens"] = [x for x in layout["added_tokens"] if x["content"] not in spare]
        if isinstance(vocabulary := layout["model"]["vocab"], dict):
            layout["model"]["vocab"] = {x: i for x, i in vocabulary.items() if x not in spare}
        tokenizer = Tokenizer.from_str(json.dumps(layout))

    size = tokenizer.get_vocab_size()
    misfit = (
        f"tokenizer has {size} tokens and its weights {vocab_size}: use the tokenizer that the "
        "model was trained with."
    )
    if size > vocab_size:
        raise InputError(f"its {misfit}")
    if size < vocab_size - SPARE_ROWS:
        log.warning("The model's %s", misfit)
    return tokenizer


def for_prompts(tokenizer: Tokenizer, start_id: int) -> Tokenizer:
    """A prompt must not be closed with an end token: it gets the start token in front instead."""
    opening, closing = Preprocessor(tokenizer).special_ids
    if closing:
        first = [(tokenizer.id_to_token(x), x) for x in opening or [start_id]]
        template = [*(name for name, _ in first), "$A"]
        tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=first)
    return tokenizer


def describe(tokenizer: Tokenizer, config: Mapping[str, Any], limit: int | None) -> dict[str, Any]:
    """tokenizer_config.json, for the model whose config.json is `config`."""
    ids = {f"{role}_token": config.get(f"{role}_token_id") for role in ("pad", "eos")}
    tokens = {key: tokenizer.id_to_token(x) for key, x in ids.items() if isinstance(x, int)}
    added = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    for role in "pad", "unk", "cls", "sep", "mask":
        tokens |= {f"{role}_token": x for x in {f"[{role.upper()}]", f"<{role}>"} & added}
    segments = ["token_type_ids"] if config.get("type_vocab_size", 0) > 1 else []
    return {
        "tokenizer_class": "PreTrainedTokenizerFast",  # takes tokenizer.json as it is
        **tokens,
        "model_input_names": ["input_ids", *segments, "attention_mask"],
    } | ({"model_max_length": limit} if limit else {})

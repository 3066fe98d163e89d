"""Tokenise a user's text so that a "</s>" or "[SEP]" in it stays text."""

import json
import re
import secrets
from collections.abc import Collection
from typing import Any

from tokenizers import AddedToken, Tokenizer

from seqlab.data.tokenizers import SPECIAL_TOKENS


class TextTokenizer:
    """A copy of a tokenizer whose special tokens have random names, which no text spells.

    Its ids are the original's. `encode_special_tokens=True` would not do: some vocabularies have
    "</s>" as an ordinary piece too, which a text would still reach.
    """

    def __init__(self, original: Tokenizer) -> None:
        added = [x.content for x in original.get_added_tokens_decoder().values() if x.special]
        ours = [] if added else [x for x in SPECIAL_TOKENS if original.token_to_id(x) is not None]
        key = secrets.token_hex(8)
        # A single character, such as "!" for padding, has no other spelling to fall back on.
        self.names = {x: f"<{key}-{i}>" for i, x in enumerate(added or ours) if len(x) > 1}
        layout = json.loads(original.to_str())
        _rename(layout, self.names)
        self.tokenizer = Tokenizer.from_str(json.dumps(layout))
        self.tokenizer.add_special_tokens(
            [AddedToken(self.names[x], normalized=False) for x in ours]
        )

    def with_special(self, texts: list[str], tokens: Collection[str]) -> list[str]:
        """`texts`, written so that each of `tokens` in them is read as that special token."""
        if not (known := sorted(self.names.keys() & tokens, key=len, reverse=True)):
            return texts
        pattern = re.compile("|".join(map(re.escape, known)))
        return [pattern.sub(lambda match: self.names[match[0]], text) for text in texts]


def _rename(layout: dict[str, Any], names: dict[str, str]) -> None:
    """`layout` is the content of a tokenizer.json."""
    for token in layout["added_tokens"]:
        token["content"] = names.get(token["content"], token["content"])
    model = layout["model"]
    if isinstance(model["vocab"], dict):
        model["vocab"] = {names.get(piece, piece): i for piece, i in model["vocab"].items()}
    else:
        model["vocab"] = [[names.get(piece, piece), score] for piece, score in model["vocab"]]
    if model.get("unk_token") in names:
        model["unk_token"] = names[model["unk_token"]]
    if "merges" in model:
        model["merges"] = [x for x in model["merges"] if names.keys().isdisjoint([*x, "".join(x)])]

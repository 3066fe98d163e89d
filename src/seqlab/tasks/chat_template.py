"""A model's chat template, which turns messages into text, and that text into tokens."""

import re
import secrets
from collections.abc import Mapping
from datetime import date
from functools import cache
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer, models

from seqlab.data.preprocess import Preprocessor
from seqlab.errors import InputError, brief
from seqlab.tasks.conversations import END_THINK, THINK, Conversation

# For a model that has no template of its own.
PLAIN_TEMPLATE = (
    "{{ start_token }}{% if tools %}{{ 'tools:\\n' }}{{ tools | tojson }}{{ eos_token }}{% endif %}"
    "{% for message in messages %}{{ message.role + ':\\n' + message.content }}"
    "{% if message.tool_calls %}{{ message.tool_calls | tojson }}{% endif %}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}{{ 'assistant:\\n' }}{% endif %}"
)
# What a template gets for today, so that a run has the same tokens on any day. Llama 3.1's default.
DATE = date(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_UNUSED = secrets.token_hex(8)  # a text that no message holds


class ChatTemplate:
    def __init__(self, preprocessor: Preprocessor) -> None:
        if preprocessor.prefix:
            raise InputError("A conversation has no place for prefix=: write a system message.")
        self.preprocessor, files = preprocessor, preprocessor.hub_files
        self.source = template_in(files) or PLAIN_TEMPLATE
        self.dated = _TODAY.sub(lambda found: repr(DATE.strftime(found[2])), self.source)
        self.arguments = dict(preprocessor.chat_template_kwargs or {})
        if unknown := [name for name in self.arguments if name not in self.source]:
            raise InputError(
                f"The model's chat template has no argument {unknown[0]}: remove "
                f"chat_template_kwargs.{unknown[0]}."
            )
        settings = files.get("special_tokens_map.json", {}) | files.get("tokenizer_config.json", {})
        named = {key: x["content"] if _is_token(x) else x for key, x in settings.items()}
        self.tokens = {key: x for key, x in named.items() if key.endswith("_token") and x}
        name_of: Any = preprocessor.tokenizer.id_to_token
        if "eos_token" not in self.tokens:
            self.tokens["eos_token"] = name_of(preprocessor.end_id)
        if not template_in(files):  # as for any prompt; our own models start from the end token
            opening, closing = preprocessor.special_ids
            self.arguments.setdefault("start_token", "".join(map(name_of, opening or closing[-1:])))
        names = sorted(preprocessor.for_text.names, key=len, reverse=True)
        self.special = re.compile("|".join(map(re.escape, names)) or _UNUSED)

    def prompt_ids(self, messages: Conversation) -> list[int]:
        """What the model reads when it writes the reply to these messages."""
        return self.ids(self.text(self.escaped(messages), with_generation_prompt=True))

    def escaped(self, value: Any) -> Any:
        """Messages for `text`, changed so that an "<|im_end|>" within one is tokenised as text."""

        def broken(found: re.Match[str]) -> str:
            name = found[0]
            return name if name in (THINK, END_THINK) else name[0] + _UNUSED + name[1:]

        if isinstance(value, Mapping):
            return {key: self.escaped(x) for key, x in value.items()}
        if isinstance(value, list):
            return [*map(self.escaped, value)]
        is_kept = self.preprocessor.special_tokens_in_text or not isinstance(value, str)
        return value if is_kept else self.special.sub(broken, value)

    def text(self, messages: Conversation, with_generation_prompt: bool = False) -> str:
        options = self.tokens | self.arguments
        options |= {"chat_template": self.dated, "add_generation_prompt": with_generation_prompt}
        options |= {"tools": tools} if (tools := messages[0].get("tools")) else {}
        bare = [{key: x[key] for key in x if key not in ("tools", "weight")} for x in messages]
        try:
            return str(_renderer()(bare, tokenize=False, **options))
        except (TemplateError, TypeError, ValueError) as error:
            raise ValueError(f"is refused by the model's chat template ({brief(error)})") from error

    def ids(self, text: str) -> list[int]:
        for_text = self.preprocessor.for_text
        spelt = self.special.sub(lambda found: for_text.names[found[0]], text).replace(_UNUSED, "")
        return list(for_text.tokenizer.encode(spelt, add_special_tokens=False).ids)


def template_in(files: Mapping[str, Any]) -> str | None:
    older = files.get("tokenizer_config.json", {}).get("chat_template")
    if isinstance(older, list):
        older = next((x["template"] for x in older if x["name"] == "default"), None)
    return files.get("chat_template.jinja") or older


def _is_token(setting: Any) -> bool:
    return isinstance(setting, dict) and "content" in setting


@cache
def _renderer() -> Any:
    from transformers import PreTrainedTokenizerFast  # slow, and plain texts do without

    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE())).apply_chat_template

"""Keep paths and prose on the command line from being read as Hydra's syntax."""

import re

from hydra.core.override_parser.types import Quote, QuotedString

from seqlab.settings.rules import (
    MAY_LIST_COLUMNS,
    NAMED_PATHS,
    PATHS,
    PATHS_OR_COLLECTIONS,
    WORDS,
)

NAMED_PATH = re.compile(rf"data\.({'|'.join(NAMED_PATHS)})\.[\w-]+")
LIST_ITEM = re.compile(r"""'[^']*'|"[^"]*"|([^\[\],\s](?:[^\[\],]*[^\[\],\s])?)""")
COLUMN = re.compile(r"data\.\w+_column|\w+_field")


def quote_text(arguments: list[str]) -> list[str]:
    sweeping = "-m" in arguments or "--multirun" in arguments
    return [_quote(argument, sweeping) for argument in arguments]


def literal(text: str) -> str:
    """As an override's value, which Hydra takes as it stands."""
    return QuotedString(_as_word(text), Quote.single).with_quotes()


def _quoted_item(match: re.Match[str]) -> str:
    return literal(match[1]) if match[1] else match[0]


def _as_word(text: str) -> str:
    return text.replace("${", "\\${")


def _quote(argument: str, sweeping: bool) -> str:
    key, equals, value = argument.partition("=")
    name = key.lstrip("+")
    already_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    if name in MAY_LIST_COLUMNS and value.startswith("[") and value.endswith("]"):
        return f"{key}={LIST_ITEM.sub(_quoted_item, value)}"
    is_word = name in WORDS or COLUMN.fullmatch(name)
    is_path = name in PATHS or bool(NAMED_PATH.fullmatch(name))
    is_path = is_path or (name in PATHS_OR_COLLECTIONS and not value.startswith(("[", "{")))
    if not equals or not (is_word or is_path) or value == "null" or already_quoted:
        return argument
    if is_word:
        value = _as_word(value)  # paths keep their interpolations
    choices = value.split(",") if sweeping and value != "," else [value]
    return f"{key}=" + ",".join(QuotedString(text, Quote.single).with_quotes() for text in choices)

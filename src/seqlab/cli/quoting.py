"""Keep paths and prose on the command line from being read as Hydra's syntax."""

import re

from hydra.core.override_parser.types import Quote, QuotedString

from seqlab.settings.paths import DATA_PATHS, NAMED_PATHS

# Hydra would read 007 as a number, drop a trailing space, and refuse a bracket or an umlaut.
PATHS = {"ckpt_path", "pretrained", "init_from", "input", "output", "tokenizer.name"}
PATHS |= {"base_path", "task.corpus"}
PATHS |= {"hydra.run.dir", "hydra.sweep.dir", "data.cache_dir", *(f"data.{x}" for x in DATA_PATHS)}
WORDS = {"prefix", "task.data_module.line_break", "delimiter", "data.delimiter"}
WORDS |= {"data.label_separator", "data.revision", "task.separator", "task.template"}
WORDS |= {"task.query_prefix", "task.passage_prefix", "task.blank"}
PATHS_OR_COLLECTIONS = {"data.label_names", "data.data_files"}
NAMED_PATH = re.compile(rf"data\.({'|'.join(NAMED_PATHS)})\.[\w-]+")
# As in [toxic,severe toxic].
MAY_LIST_COLUMNS = {"data.label_column", "data.choices_column", "choices_field"}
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

"""Keep paths and prose on the command line from being read as Hydra's syntax."""

from hydra.core.override_parser.types import Quote, QuotedString

from seqlab.settings.paths import DATA_PATHS

# Hydra would read 007 as a number, drop a trailing space, and refuse a bracket or an umlaut.
PATHS = {"ckpt_path", "pretrained", "init_from", "input", "output", "tokenizer.name"}
PATHS |= {"hydra.run.dir", "hydra.sweep.dir", "data.cache_dir", *(f"data.{x}" for x in DATA_PATHS)}
WORDS = {"prefix", "task.data_module.line_break", "text_field", "pair_field"}
WORDS |= {f"data.{field}_column" for field in ("text", "pair", "label", "target")}
WORDS |= {"delimiter", "data.delimiter"}


def quote_text(arguments: list[str]) -> list[str]:
    sweeping = "-m" in arguments or "--multirun" in arguments
    return [_quote(argument, sweeping) for argument in arguments]


def _quote(argument: str, sweeping: bool) -> str:
    key, equals, value = argument.partition("=")
    name = key.lstrip("+")
    already_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    if not equals or name not in PATHS | WORDS or value == "null" or already_quoted:
        return argument
    if name in WORDS:
        value = value.replace("${", "\\${")  # paths keep their interpolations
    choices = value.split(",") if sweeping and value != "," else [value]
    return f"{key}=" + ",".join(QuotedString(text, Quote.single).with_quotes() for text in choices)

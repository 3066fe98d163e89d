"""Which files, and which words in tests, docs and configs, belong to which families."""

from collections.abc import Callable
from typing import NamedTuple

# Each family's model and toy experiment. The first that is kept gives the defaults.
FAMILIES = {"lstm": "toy_seq2seq", "bow": "toy_bow", "t5": "toy_t5", "bert": "toy_bert"}


class Part(NamedTuple):
    is_kept: Callable[[set[str]], bool]
    words: str  # a pattern: a file's name, a test, a sentence or a line that has it goes too
    files: str = ""  # those whose names lack the words, as globs from any folder


def with_any(*families: str) -> Callable[[set[str]], bool]:
    return lambda kept: bool(kept & {*families})


PARTS = [
    Part(
        with_any("bow"),
        r"(?<![a-z])bow(?![a-z])|bag.?of|(?<!repeat_)(?<![a-z])ngram(?![a-z_])|model\.sparse"
        r"|toy_regression|examples/(weights|metric|ranking)",
    ),
    Part(
        with_any("lstm"),
        r"lstm|toy_seq2seq|model\.variant|nn/scan|multi30k|(?<=docs/)attention\.png",
        "nn/attention.py nn/scan.py notebooks/attention.ipynb",
    ),
    Part(
        with_any("bert"),
        r"bert|pretraining|wordpiece|toy_stories|tokenizer=hub|mask_filler|examples/(rdrop|rates)",
        "nn/dropout.py nn/packing.py nn/cross_entropy.py tasks/masking.py data/pairs.py "
        "data/spans.py tokenizer/hub.yaml",
    ),
    Part(
        with_any("t5"),
        r"(?<![a-z])t5|ctranslate2|int8",
        "nn/caches.py nn/unpadded.py benchmarks/articles.py",
    ),
    Part(
        with_any("lstm", "t5"),
        r"(?<!toy_)seq2seq|encoder-decoder|beam|bleu|rouge|nltk|toy_digits|cnn_?d|cnn/"
        r"|(?<![\w`])search[:.](?= ?[a-z`])|the search's|## the search|chrf",
        "tasks/text_metrics.py predictors/generator.py search/bans.py search/decoder.py "
        "configs/search/* tests/search/*",
    ),
    Part(with_any("bow", "bert"), r"classifi|regression|toy_topics|toy_ratings|imdb|sts-b"),
    Part(with_any("lstm", "t5", "bert"), r'"regex>', "data/sentences.py"),
    Part(with_any("t5", "bert"), r"transformers(?!\.md)|\[hf\]|seqlab-export ckpt"),
    Part(
        lambda kept: {"t5", "bert"} <= kept,  # the adapter serves both of their tasks
        r"hf_(classifier|seq2seq)|models[./]hf|adapter|transformers\.md|\bbart\b"
        r"|hfencoder|examples/pooling",
        "models/hf.py interop/hf.py",
    ),
    Part(
        lambda kept: False,
        r"seqlab-new|scaffold|seqlab/template|new-project|upgrading|tests/compat",
        "cli/new.py",
    ),
]

"""Which files, and which words in tests, docs and configs, belong to which families."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from seqlab.errors import InputError

# Each family's model and toy experiment. The first that is kept gives the defaults.
FAMILIES = {"lstm": "toy_seq2seq", "bow": "toy_bow", "t5": "toy_t5", "bert": "toy_bert"}
FAMILIES |= {"gpt": "toy_gpt", "transformer": "toy_transformer"}
# --keep also takes these tasks, for the families that have a model for them.
TASKS = {"tagging": ["lstm", "bert"], "multilabel": ["bow", "bert"], "language_model": ["gpt"]}
SEQ2SEQ = "lstm", "t5", "transformer"

# For each name that --keep takes: the modules that a thin project copies, and its toy experiment.
THIN = {
    "lstm": ("models/lstm nn/attention nn/pointer tasks/seq2seq", "toy_seq2seq"),
    "bow": ("models/bow tasks/classification", "toy_bow"),
    "t5": ("models/t5 tasks/seq2seq", "toy_t5"),
    "bert": ("models/bert tasks/pretraining tasks/masking tasks/classification", "toy_bert"),
    "gpt": ("models/gpt nn/blocks tasks/language_model", "toy_gpt"),
    "transformer": ("models/transformer nn/blocks tasks/seq2seq", "toy_transformer"),
    "tagging": ("models/lstm_tagger models/bert tasks/tagging", "toy_tagging"),
    "multilabel": ("models/bow models/bert tasks/multilabel", "toy_multilabel"),
    "language_model": ("models/gpt nn/blocks tasks/language_model", "toy_gpt"),
}


def check_kept(kept: Collection[str]) -> None:
    if not kept or not {*kept} <= {*FAMILIES, *TASKS}:
        known = ",".join([*sorted(FAMILIES), *TASKS])
        raise InputError(f"--keep takes some of {known}, not {','.join(kept)!r}.")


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
        r"|toy_regression|experiment[=/]toy_multilabel|examples/(weights|metric|ranking)",
    ),
    Part(
        with_any("lstm"),
        r"lstm|toy_seq2seq|model\.variant|nn[./]scan|(?<=docs/)attention\.png"
        r"|experiment[=/]toy_tagging|(?<![a-z])pointer|model\.(copy|coverage)",
        "nn/attention.py nn/scan.py notebooks/attention.ipynb",
    ),
    Part(
        with_any("bert"),
        r"bert|pretraining|wordpiece|tokenizer=hub|mask_filler|examples/(rdrop|rates)"
        r"|modern",
        "nn/packing.py nn/cross_entropy.py tasks/masking.py data/pairs.py "
        "data/spans.py tokenizer/hub.yaml",
    ),
    Part(
        with_any("t5"),
        r"(?<![a-z])t5|ctranslate2|int8",
        "nn/caches.py nn/padded.py nn/unpadded.py benchmarks/articles.py",
    ),
    Part(
        with_any("gpt"),
        r"(?<![a-z])gpt(?![a-z0-9-])|(?<!masked )language.model|model[=/]hf_causal|llama",
        "data/documents.py predictors/continuer.py",
    ),
    Part(with_any("transformer"), r"(models?[=/.]|_|`)transformer(?![a-z])"),
    Part(with_any("gpt", "transformer"), r"fused_loss"),
    Part(with_any("bert", "gpt", "transformer"), r"nn[./](blocks|dropout)"),
    Part(with_any("lstm", "transformer"), r"multi30k"),
    Part(with_any(*SEQ2SEQ), r"(?<!toy_)seq2seq|encoder-decoder|toy_digits|cnn_?d|cnn/"),
    Part(
        with_any(*SEQ2SEQ, "gpt"),
        r"beam|bleu|rouge|nltk|(?<![\w`])search[:.](?= ?[a-z`])|the search's|## the search|chrf",
        "tasks/text_metrics.py predictors/generator.py search/bans.py search/decoder.py "
        "search/sampling.py row_scores/written_text.py configs/search/* tests/search/*",
    ),
    Part(
        with_any("bow", "bert"),
        r"classifi|regression|toy_topics|toy_ratings|sts-b|multi.?label|goemotions",
        "data/label_sets.py",
    ),
    Part(with_any("lstm", "bert"), r"tagging|(?<!hf_)tagger|model[=/]hf_tagger", "data/words.py"),
    Part(with_any("bow", "bert", "gpt"), r"imdb"),
    Part(with_any("bert", "gpt"), r"toy_stories"),
    Part(with_any(*SEQ2SEQ, "bert", "gpt"), r'"regex>', "data/sentences.py"),
    Part(with_any("t5", "bert", "gpt"), r"transformers(?!\.md)|\[hf\]|seqlab-export ckpt"),
    Part(
        lambda kept: {"t5", "bert"} <= kept,  # the adapter serves both of their tasks
        r"hf_(classifier|seq2seq)|(?<!models[./])hf_tagger|adapter|transformers\.md|\bbart\b"
        r"|hfencoder|examples/pooling",
        "tests/models/test_hf.py",
    ),
    Part(
        lambda kept: {"t5", "bert"} <= kept or "gpt" in kept,
        r"models[./]hf|hf_causal",
        "interop/hf.py",
    ),
    Part(
        lambda kept: False,
        r"seqlab-new|thin project|scaffold|seqlab/template|new-project|changelog|tests/compat"
        r"|tutorial|mean_pooled|\.\./mylab|compared with other tools",
        "cli/new.py",
    ),
]

"""Recipes that turn the training texts into a tokenizer."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Protocol

from annotated_types import Ge, Le
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from tokenizers.processors import TemplateProcessing

from seqlab.ranges import NonNegativeInt

_, END, UNKNOWN = SPECIAL_TOKENS = ["<pad>", "</s>", "<unk>"]
MOST_WORDS = 10**8  # a trainer reserves memory for them all
# Scripts that put no space between words, and emoji. Each character is then a word of its own.
_UNSPACED = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    r"\x{2600}-\x{27BF}\x{1F000}-\x{1FAFF}]\p{M}*"
)
# A hub tokenizer with clean_up_tokenization_spaces takes the spaces out of these as it decodes.
SPACED = " .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"
_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"  # how Metaspace marks a token that follows a space


class TokenizerRecipe(Protocol):
    """Its `repr` is part of the cache key, so make it a dataclass."""

    def fit(self, texts: Iterable[list[str]]) -> Tokenizer:
        """Build a tokenizer from batches of texts, which can be read more than once."""


@dataclass(frozen=True)
class Words:
    """The most frequent words and punctuation marks; the rest become `<unk>`.

    If the model `writes_text`, tokens record the space before them, so that "isn't" does not come
    back as "isn ' t".
    """

    vocab_size: Annotated[int, Ge(len(SPECIAL_TOKENS) + 1), Le(MOST_WORDS)] = 30_000
    min_frequency: NonNegativeInt = 1
    lowercase: bool = True
    writes_text: bool = False

    def fit(self, texts: Iterable[list[str]]) -> Tokenizer:
        tokenizer = Tokenizer(models.WordLevel(unk_token=UNKNOWN))
        steps: list[pre_tokenizers.PreTokenizer] = [pre_tokenizers.WhitespaceSplit()]
        if self.writes_text:
            alone = Regex(rf"{_SPACE}?(?:[\p{{P}}$+<=>^`|~]|{_UNSPACED})")
            steps += [pre_tokenizers.Metaspace(), pre_tokenizers.Split(alone, "isolated")]
            spaced_unknown = decoders.Replace(UNKNOWN, _SPACE + UNKNOWN)
            tokenizer.decoder = decoders.Sequence([spaced_unknown, decoders.Metaspace()])
        else:
            alone = Regex(_UNSPACED)
            steps += [pre_tokenizers.Punctuation(), pre_tokenizers.Split(alone, "isolated")]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
        trainer = trainers.WordLevelTrainer(
            vocab_size=self.vocab_size,
            min_frequency=self.min_frequency,
            special_tokens=SPECIAL_TOKENS,
            show_progress=False,
        )
        return _train(tokenizer, trainer, texts, self.lowercase)


@dataclass(frozen=True)
class BytePairs:
    """Byte-level BPE (Sennrich et al., 2016). Decoding gives the text back, line breaks too.

    If it is `lossless`, that holds for each byte: also for the spaces around a text, no-break
    spaces and decomposed accents.
    """

    vocab_size: Annotated[int, Ge(len(SPECIAL_TOKENS) + 256), Le(MOST_WORDS)] = 8_000
    lowercase: bool = False
    lossless: bool = False

    def fit(self, texts: Iterable[list[str]]) -> Tokenizer:
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=not self.lossless)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=self.vocab_size,
            initial_alphabet=alphabet,
            special_tokens=SPECIAL_TOKENS,
            show_progress=False,
        )
        return _train(tokenizer, trainer, texts, self.lowercase, self.lossless)


def _train(
    draft: Tokenizer,
    trainer: trainers.Trainer,
    texts: Iterable[list[str]],
    lowercase: bool,
    lossless: bool = False,
) -> Tokenizer:
    casing = [normalizers.Lowercase()] if lowercase else []
    # What the eye cannot see must not change the tokens.
    invisible = [normalizers.NFC(), normalizers.Replace("\N{NBSP}", " "), normalizers.Strip()]
    draft.normalizer = normalizers.Sequence(casing if lossless else [*invisible, *casing])
    draft.train_from_iterator(texts, trainer)

    # The draft would read "</s>" in a user's text as the end token. This copy reads it as text.
    tokenizer = Tokenizer(draft.model)
    tokenizer.normalizer = draft.normalizer
    tokenizer.pre_tokenizer = draft.pre_tokenizer
    tokenizer.decoder = draft.decoder
    # Every text ends with the end token, so even an empty one has a position to attend to.
    end = (END, SPECIAL_TOKENS.index(END))
    tokenizer.post_processor = TemplateProcessing(
        single=f"$A {END}", pair=f"$A {END} $B:1 {END}:1", special_tokens=[end]
    )
    return tokenizer

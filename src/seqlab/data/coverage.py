"""Measure what a tokenizer loses of a sample of texts, and warn if it is enough to matter."""

import logging
import re
from collections.abc import Sequence

from tokenizers import Tokenizer, models

from seqlab.data.preprocess import UNKNOWN_TOKENS, Preprocessor
from seqlab.readers.base import tidy

log = logging.getLogger(__name__)

SAMPLE = 200  # texts
LENGTH = 300  # characters of each
MOST_TEXTS = 0.05  # the share of texts that may lose something
MOST_RARE_WORDS = 0.2  # the share of characters that a vocabulary of whole words may leave out
_SPACE_BEFORE_PUNCTUATION = re.compile(r" (?=[.,!?']|n't)")  # which metrics do not see


def check_inputs(preprocessor: Preprocessor, texts: Sequence[str], where: str) -> bool:
    """Whether the model can read these texts. `where` names them, as in "the test split's text"."""
    tokenizer, unknown = _tokenizer_for(preprocessor, texts, where), preprocessor.unknown_ids
    texts = [text[:LENGTH] for text in texts]
    lost = []  # for each text, the parts of it that became the unknown token
    for text, encoding in zip(texts, tokenizer.encode_batch(texts), strict=True):
        spans = (x for i, x in zip(encoding.ids, encoding.offsets, strict=True) if i in unknown)
        found = (text[start:end].strip() for start, end in spans)
        lost.append([part for part in found if part not in ("", *UNKNOWN_TOKENS)])
    if not any(lost):
        return True
    if isinstance(tokenizer.model, models.WordLevel):  # which is meant to leave out rare words
        share = sum(len("".join(x)) for x in lost) / sum(len("".join(x.split())) for x in texts)
        too_much, amount = share > MOST_RARE_WORDS, f"{share:.0%} of the characters"
    else:
        share = sum(map(bool, lost)) / len(texts)
        too_much, amount = share > MOST_TEXTS, f"characters in {share:.0%} of the rows"
    if too_much:
        text, parts = next((text, x) for text, x in zip(texts, lost, strict=True) if x)
        log.warning(
            "The tokenizer does not know %s in a sample of %s, so the model cannot read them: "
            "for example, %r in %r. %s",
            *(amount, where, parts[0][:40], _around(text, text.find(parts[0])), _OTHER_TOKENIZER),
        )
    return not too_much


def check_targets(preprocessor: Preprocessor, texts: Sequence[str], where: str) -> bool:
    """Whether the model can write these texts: they must come back from their tokens unchanged."""
    tokenizer = _tokenizer_for(preprocessor, texts, where)
    texts = [text[:LENGTH] for text in texts]
    encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
    ids, skips_special = [x.ids for x in encodings], not preprocessor.special_tokens_in_text
    decoded = preprocessor.tokenizer.decode_batch(ids, skip_special_tokens=skips_special)
    pairs = zip(map(_comparable, texts), map(_comparable, decoded), strict=True)
    changed = [(text, back) for text, back in pairs if text != back]
    if too_many := len(changed) > MOST_TEXTS * len(texts):
        text, back = changed[0]
        place = next(i for i in range(len(text) + 1) if text[i : i + 1] != back[i : i + 1])
        loses_case = text.lower() == back
        log.warning(
            "The tokenizer cannot write %d of %d rows in a sample of %s, so a perfect model would "
            "not get a perfect score: %r comes back as %r. %s",
            *(len(changed), len(texts), where, _around(text, place), _around(back, place)),
            "Train with tokenizer.lowercase=false." if loses_case else _OTHER_TOKENIZER,
        )
    return not too_many


_OTHER_TOKENIZER = (
    "Train with tokenizer=bpe, which keeps every character, or start from a pretrained model whose "
    "vocabulary has them."
)


def _tokenizer_for(preprocessor: Preprocessor, texts: Sequence[str], where: str) -> Tokenizer:
    """The one that reads these texts. The log tells of a special token that they spell."""
    if preprocessor.special_tokens_in_text or preprocessor.markers:
        return preprocessor.tokenizer
    joined = "\n".join(texts)
    if spelt := [name for name in preprocessor.for_text.names if name in joined]:
        message = "%s in %s is read as text. If it is a marker, set special_tokens_in_text=true."
        log.info(message, spelt[0], where)
    return preprocessor.for_text.tokenizer


def _comparable(text: str) -> str:
    return _SPACE_BEFORE_PUNCTUATION.sub("", tidy(text))


def _around(text: str, place: int) -> str:
    return text[max(place - 20, 0) : place + 30]

"""Split text into sentences by rule, for ROUGE-Lsum, the lead baseline and sentence pairs."""

import regex

_ABBREVIATIONS = (
    "Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|Sen|Rep|Gov|Gen|Col|Lt|Sgt|Capt|Rev|No|vs|Inc|Corp|Co|Ltd|"
    "Jan|Feb|Aug|Sept|Oct|Nov|Dec"
)
_WIDE_STOP = "[\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH EXCLAMATION MARK}\N{FULLWIDTH QUESTION MARK}]"
_BOUNDARY = regex.compile(
    rf"""
    \s*\n\s*
    | (?<=\s[.!?]) \s+                               # a stop that stands alone, before any case
    | (?<=[.!?]["'\p{{Pf}})]*)                       # a stop, and what closes around it,
      (?<!\b(?:{_ABBREVIATIONS}|\p{{L}})\.)          # not of an abbreviation or an initial,
      \s+ (?=["'\p{{Pi}}(]*[\p{{Lu}}\p{{Lo}}\d])     # before what can open a sentence
    | (?<={_WIDE_STOP}[\p{{Pf}}\p{{Pe}}]*)           # Chinese and Japanese leave no space
      (?!{_WIDE_STOP}|[\p{{Pf}}\p{{Pe}}]) \s*
    """,
    regex.VERBOSE,
)
_BEFORE_LOWER_CASE = regex.compile(
    rf"""
    (?<=[^.]\.["'\p{{Pf}})]* | [!?])                 # not an ellipsis, nor as in: "Why?" he said
    (?<!\b(?!no\.)(?i:{_ABBREVIATIONS}|etc|\p{{L}})\.)
    \s+ (?=["'\p{{Pi}}(]*\p{{Ll}})
    """,
    regex.VERBOSE,
)


def split_sentences(text: str, any_case: bool = False) -> list[str]:
    """With `any_case`, a sentence may start in lower case, as some models write them."""
    sentences = _BOUNDARY.split(text.strip())
    if any_case:
        sentences = [part for x in sentences for part in _BEFORE_LOWER_CASE.split(x)]
    return [sentence for sentence in sentences if sentence]

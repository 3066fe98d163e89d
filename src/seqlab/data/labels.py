"""Check a column of labels: merge spellings such as 1 and 1.0, and refuse scores or lists."""

import logging
import re
from collections.abc import Iterable, Sequence

from seqlab.errors import InputError

log = logging.getLogger(__name__)

MOST_CLASSES = 20_000
MOST_FRACTIONS = 20  # half stars from 0.5 to 5 may be meant as classes, and 100 scores are not
FEWEST_IDS = 100  # in a smaller data set, each row may well have a class of its own
FOR_LISTS = (
    "this task takes one label for each row, so keep one, or use the multi-label task, as in "
    "task=multilabel data.label_separator=,"
)
_FRACTION = re.compile(r"[+-]?\d*\.\d*[1-9]\d*([eE][+-]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")
_SEPARATOR = re.compile(r"\s*[,;|]\s*")


def as_whole_number(name: str) -> str:
    """pandas writes the class 1 as 1.0, and NumPy as 1.0e+00. Codes such as 01 stay as they are."""
    if re.fullmatch(r"-?(?!0\d)\d{1,15}(\.\d+([eE][+-]\d\d)?)?", name) and float(name).is_integer():
        return str(int(float(name)))
    return name


def distinct_names(values: Iterable[str]) -> list[str]:
    """Sorted. Of 1 and 1.0, the shorter spelling stands for both."""
    names: dict[str, str] = {}
    for name in sorted(set(values), key=lambda name: (len(name), name)):
        if (kept := names.setdefault(as_whole_number(name), name)) != name:
            log.info("The labels %s and %s count as one class.", kept, name)
    return sorted(names.values())


def spelling_in(names: Sequence[str], value: str) -> str:
    """The one of `names` that `value` stands for or, failing that, `value`."""
    if value in names:
        return value
    number = as_whole_number(value)
    return next((name for name in names if as_whole_number(name) == number), value)


def check_classes(
    names: Sequence[str], rows: int, column: str, for_scores: str, for_lists: str = FOR_LISTS
) -> None:
    """Refuse a column that cannot be meant as classes, and warn of one that may not be.

    `names` are its distinct values in `rows` rows. `for_scores` is the remedy if they are scores.
    """
    lists = _lists(names)
    fractions = [x for x in names if _FRACTION.fullmatch(x) or _DECIMAL_COMMA.fullmatch(x)]
    are_numbers = all(re.fullmatch(r"[+-]?[\d.,]+([eE][+-]?\d+)?", name) for name in names)
    if lists:
        kind, examples, certain = "lists of labels", lists, len(lists) > 1
        remedy = for_lists
    elif fractions and are_numbers:
        kind, examples, certain = "scores", fractions, len(fractions) > MOST_FRACTIONS
        remedy = f"to predict a number, {for_scores}"
    elif len(names) > MOST_CLASSES or len(names) >= max(FEWEST_IDS, rows / 2):
        kind, examples = "ids, counts or free text", list(names)
        certain = len(names) > min(MOST_CLASSES, 0.9 * rows)
        remedy = "name the column that has the classes"
        remedy += f" or, to predict a number, {for_scores}" if are_numbers else ""
    else:
        return
    message = (
        f"The column {column!r} looks like {kind}, such as {examples[0]!r:.40}, and would make "
        f"{len(names):,} classes of {rows:,} rows: {remedy}. If they are classes, set "
        "data.check_labels=false."
    )
    if certain:
        raise InputError(message)
    log.warning("%s", message)


def _lists(names: Sequence[str]) -> list[str]:
    """Names in brackets, and names that join others. "Health, fitness" alone is one class."""
    known = set(names)
    found = [name for name in names if re.fullmatch(r"\[.*,.*\]", name)]
    for name in names:
        parts = _SEPARATOR.split(name)
        if len(parts) > 1 and known.issuperset(parts):
            found.append(name)
    # 3,5 and 3,75 are scores with a decimal comma, unless most such names join two others.
    with_separator = [name for name in names if _SEPARATOR.search(name)]
    could_be_scores = all(_DECIMAL_COMMA.fullmatch(name) for name in with_separator)
    return [] if could_be_scores and len(found) < 0.8 * len(with_separator) else found

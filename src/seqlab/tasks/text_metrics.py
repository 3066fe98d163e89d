"""Scores for generated text, from the reference implementations.

torchmetrics has its own BLEU and ROUGE, but their figures differ from the published ones.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import regex
from nltk.stem.porter import PorterStemmer
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU, CHRF

from seqlab.data.sentences import split_sentences
from seqlab.errors import InputError
from seqlab.ranges import NonNegativeInt
from seqlab.tasks.metrics import SummedMetric, ratio

Reference = str | Sequence[str]  # one right answer, or several
_OTHER_UNSPACED = r"\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # than Han
_SCRIPTS = r"\p{L}", r"\p{Han}", f"[{_OTHER_UNSPACED}]"  # in the order of `bleu_tokenizer`


class ExactMatch(SummedMetric):
    """From 0 to 1. Differences in white space do not count."""

    higher_is_better = True

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        references = [text.split() for text in as_list(record["reference"])]
        return {"hits": int(record["prediction"].split() in references), "rows": 1}

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        return {"exact_match": ratio(sums["hits"], sums["rows"])}


class SacreMetric(SummedMetric):
    """`signature` is sacreBLEU's record of how the last score was computed, for a paper.

    This calls the two private methods that sacreBLEU's own tests of significance call.
    """

    higher_is_better = True

    def __init__(self, scorers: Mapping[str, BLEU | CHRF]) -> None:
        super().__init__()
        self.scorers, self.signature = scorers, ""

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        references = [[text] for text in as_list(record["reference"])]
        found = {("references", len(references)): 1}
        for name, scorer in self.scorers.items():
            (counts,) = scorer._extract_corpus_statistics([record["prediction"]], references)
            found |= {(name, place): count for place, count in enumerate(counts)}
        return found

    def score(self, name: str, sums: Mapping[Any, float]) -> float:
        """The score by `self.scorers[name]`. It also sets `signature` to that scorer's."""
        if not sums:
            return 0.0
        scorer, counts = self.scorers[name], [int(x) for key, x in sums.items() if key[0] == name]
        numbers = [number for kind, number in sums if kind == "references"]
        scorer.num_refs = -1 if numbers[1:] else numbers[0]  # it writes -1 as "var"
        self.signature = str(scorer.get_signature())
        return float(scorer._compute_score_from_stats(counts).score)


class Bleu(SacreMetric):
    """sacreBLEU (cased, exponential smoothing), from 0 to 100.

    `tokenize` names one of sacreBLEU's tokenizers. By default the references of the whole split
    decide, as in `bleu_tokenizer`. They are known only at its end, so each candidate is counted.
    """

    def __init__(self, tokenize: str | None = None) -> None:
        if tokenize not in (None, *BLEU.TOKENIZERS):
            raise InputError(f"tokenize is one of {', '.join(BLEU.TOKENIZERS)}, not {tokenize}.")
        names = [tokenize] if tokenize else ["13a", "zh", "char"]
        super().__init__({name: BLEU(force=True, tokenize=name) for name in names})
        self.tokenize = tokenize

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        text = "".join(as_list(record["reference"]))
        letters = {("script", script): len(regex.findall(script, text)) for script in _SCRIPTS}
        return {**super().statistics(record), **letters}

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        name = self.tokenize or bleu_tokenizer(*(sums["script", script] for script in _SCRIPTS))
        return {"bleu": self.score(name, sums)}


def bleu_tokenizer(letters: float, chinese: float, other_unspaced: float) -> str:
    """13a splits at spaces, so it would take a Chinese, Japanese or Thai sentence for one word."""
    if chinese + other_unspaced <= letters / 4:
        return "13a"
    return "char" if other_unspaced > chinese / 10 else "zh"


class Chrf(SacreMetric):
    """sacreBLEU's chrF (Popović, 2015), from 0 to 100. `word_order=2` gives chrF++."""

    def __init__(self, word_order: NonNegativeInt = 0) -> None:
        super().__init__({"chrf": CHRF(word_order=word_order)})

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        return {"chrf": self.score("chrf", sums)}


class Rouge(SummedMetric):
    """Mean F1 from Google's rouge-score, stemmed, from 0 to 100. Each takes its best reference."""

    higher_is_better = True
    KINDS = ("rouge1", "rouge2", "rougeL", "rougeLsum")

    def __init__(self) -> None:
        super().__init__()
        self.scorer = RougeScorer(list(self.KINDS), tokenizer=RougeWords())

    def statistics(self, record: Mapping[str, Any]) -> Mapping[Any, float]:
        references = [*map(_sentence_lines, as_list(record["reference"]))]
        best = self.scorer.score_multi(references, _sentence_lines(record["prediction"]))
        return {kind: best[kind].fmeasure for kind in self.KINDS} | {"rows": 1}

    def figures(self, sums: Mapping[Any, float]) -> dict[str, float]:
        return {kind: 100 * ratio(sums[kind], sums["rows"]) for kind in self.KINDS}


class RougeWords:
    """rouge-score's own tokens for the Latin script, plus the other scripts, which it drops."""

    UNSPACED = rf"\p{{Han}}{_OTHER_UNSPACED}"
    LETTER = rf"[\p{{L}}--[\p{{Latin}}\p{{Common}}{UNSPACED}]]"
    WORD = regex.compile(rf"[a-z0-9]+|[{UNSPACED}]|(?:{LETTER}\p{{M}}*)+", regex.V1)

    def tokenize(self, text: str) -> list[str]:
        return [_stem(word) if len(word) > 3 else word for word in self.WORD.findall(text.lower())]


_stem = lru_cache(maxsize=2**16)(PorterStemmer().stem)


def _sentence_lines(text: str) -> str:
    """Lsum needs one sentence on each line. A text with several lines is left as it is."""
    return text if "\n" in text.strip() else "\n".join(split_sentences(text, any_case=True))


def as_list(reference: Reference) -> list[str]:
    return [reference] if isinstance(reference, str) else list(reference)


TEXT_METRICS = {"exact_match": ExactMatch, "bleu": Bleu, "chrf": Chrf, "rouge": Rouge}
TEXT_DIRECTIONS: dict[str, Any] = dict.fromkeys([*TEXT_METRICS, *Rouge.KINDS], "max")


def metrics_of(records: list[dict[str, Any]], signature: str) -> list[SummedMetric]:
    first = records[0]
    if not (isinstance(first.get("prediction"), str) and {"score", "reference"} <= first.keys()):
        return []
    settings = dict(part.split(":", 1) for part in signature.split("|") if ":" in part)
    signed = settings.get("tok", "13a")  # which may add a version, as in ja-mecab-0.996-IPA
    bleu = Bleu(next((name for name in BLEU.TOKENIZERS if signed.startswith(name)), None))
    if "nw" in settings:
        return [Chrf(int(settings["nw"]))]
    return [bleu] if "tok" in settings else [ExactMatch(), Rouge(), bleu, Chrf()]


def fault_of(record: dict[str, Any]) -> tuple[str, float, float]:
    """chrF suits a single sentence, in any script."""
    score = CHRF().sentence_score(record["prediction"], as_list(record["reference"])).score
    return "chrF", score, 100.0

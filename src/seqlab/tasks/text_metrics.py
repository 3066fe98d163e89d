"""Scores for generated text, from the reference implementations.

torchmetrics has its own BLEU and ROUGE, but their figures differ from the published ones.
"""

from collections.abc import Sequence
from functools import lru_cache

import regex
import torch
from nltk.stem.porter import PorterStemmer
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU, CHRF
from torch import Tensor
from torchmetrics import Metric

from seqlab.data.sentences import split_sentences


class SummedMetric(Metric):
    """A score that follows from figures summed over the examples, however they were batched."""

    full_state_update = False
    sums: Tensor
    count: Tensor

    def __init__(self, size: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.add_state("sums", torch.zeros(size, dtype=dtype), dist_reduce_fx="sum")
        self.add_state("count", torch.tensor(0), dist_reduce_fx="sum")

    def figures(self, prediction: str, reference: str) -> Sequence[float]:
        raise NotImplementedError

    def score(self) -> dict[str, Tensor]:
        raise NotImplementedError

    def compute(self) -> dict[str, Tensor]:
        return self.score() if self.count else {}

    def update(self, predictions: Sequence[str], references: Sequence[str]) -> None:
        rows = [self.figures(*pair) for pair in zip(predictions, references, strict=True)]
        self.sums += self.sums.new_tensor(rows).sum(dim=0)
        self.count += len(rows)


class ExactMatch(SummedMetric):
    """From 0 to 1. Differences in white space do not count."""

    higher_is_better = True

    def __init__(self) -> None:
        super().__init__(1, torch.long)

    def figures(self, prediction: str, reference: str) -> list[float]:
        return [prediction.split() == reference.split()]

    def score(self) -> dict[str, Tensor]:
        return {"exact_match": self.sums[0] / self.count}


class Bleu(SummedMetric):
    """sacreBLEU with its defaults (cased, 13a tokens, exponential smoothing), from 0 to 100."""

    higher_is_better = True

    def __init__(self) -> None:
        super().__init__(10, torch.long)
        self.bleu = BLEU(force=True)

    def figures(self, prediction: str, reference: str) -> list[float]:
        one = self.bleu.corpus_score([prediction], [[reference]])
        return [one.sys_len, one.ref_len, *one.counts, *one.totals]

    def score(self) -> dict[str, Tensor]:
        length, reference_length, *ngrams = self.sums.tolist()
        bleu = BLEU.compute_bleu(ngrams[:4], ngrams[4:], length, reference_length, "exp")
        return {"bleu": torch.tensor(bleu.score)}


class Chrf(SummedMetric):
    """sacreBLEU's chrF (Popović, 2015), from 0 to 100. `word_order=2` gives chrF++."""

    higher_is_better = True

    def __init__(self, word_order: int = 0) -> None:
        chrf = CHRF(word_order=word_order)
        super().__init__(3 * chrf.order, torch.long)
        self.chrf = chrf

    # sacreBLEU has no public way to the n-gram counts, which have to be summed over the ranks.
    def figures(self, prediction: str, reference: str) -> list[float]:
        return list(self.chrf._extract_corpus_statistics([prediction], [[reference]])[0])

    def score(self) -> dict[str, Tensor]:
        return {"chrf": torch.tensor(self.chrf._compute_f_score(self.sums.tolist()))}


class Rouge(SummedMetric):
    """Mean F1 from Google's rouge-score, stemmed, from 0 to 100."""

    higher_is_better = True
    KINDS = ("rouge1", "rouge2", "rougeL", "rougeLsum")

    def __init__(self) -> None:
        super().__init__(len(self.KINDS), torch.float)
        self.scorer = RougeScorer(list(self.KINDS), tokenizer=RougeWords())

    def figures(self, prediction: str, reference: str) -> list[float]:
        scores = self.scorer.score(_sentence_lines(reference), _sentence_lines(prediction))
        return [scores[kind].fmeasure for kind in self.KINDS]

    def score(self) -> dict[str, Tensor]:
        return dict(zip(self.KINDS, 100 * self.sums / self.count, strict=True))


class RougeWords:
    """rouge-score's own tokens for the Latin script, plus the other scripts, which it drops."""

    UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
    LETTER = rf"[\p{{L}}--[\p{{Latin}}\p{{Common}}{UNSPACED}]]"
    WORD = regex.compile(rf"[a-z0-9]+|[{UNSPACED}]|(?:{LETTER}\p{{M}}*)+", regex.V1)

    def tokenize(self, text: str) -> list[str]:
        return [_stem(word) if len(word) > 3 else word for word in self.WORD.findall(text.lower())]


_stem = lru_cache(maxsize=2**16)(PorterStemmer().stem)


def _sentence_lines(text: str) -> str:
    """Lsum reads one sentence a line. A text that has lines already is taken at its word."""
    return text if "\n" in text.strip() else "\n".join(split_sentences(text))

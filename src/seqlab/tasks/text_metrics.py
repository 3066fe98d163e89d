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
from seqlab.errors import InputError
from seqlab.ranges import NonNegativeInt

Reference = str | Sequence[str]  # one right answer, or several
_OTHER_UNSPACED = r"\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # than Han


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

    def figures_for_several(self, prediction: str, references: Sequence[str]) -> Sequence[float]:
        raise InputError(
            f"{type(self).__name__} takes one reference for each text, and the data has several: "
            "implement its figures_for_several, or remove it from task.metrics."
        )

    def row_figures(self, prediction: str, reference: Reference) -> Sequence[float]:
        if isinstance(reference, str):
            return self.figures(prediction, reference)
        return self.figures_for_several(prediction, reference)

    def score(self) -> dict[str, Tensor]:
        raise NotImplementedError

    def compute(self) -> dict[str, Tensor]:
        return self.score() if self.count else {}

    def update(self, predictions: Sequence[str], references: Sequence[Reference]) -> None:
        rows = [self.row_figures(*pair) for pair in zip(predictions, references, strict=True)]
        self.sums += self.sums.new_tensor(rows).sum(dim=0)
        self.count += len(rows)


class ExactMatch(SummedMetric):
    """From 0 to 1. Differences in white space do not count."""

    higher_is_better = True

    def __init__(self) -> None:
        super().__init__(1, torch.long)

    def figures(self, prediction: str, reference: str) -> list[float]:
        return [prediction.split() == reference.split()]

    def figures_for_several(self, prediction: str, references: Sequence[str]) -> list[float]:
        return max(self.figures(prediction, reference) for reference in references)

    def score(self) -> dict[str, Tensor]:
        return {"exact_match": self.sums[0] / self.count}


class SacreMetric(SummedMetric):
    """`signature` is sacreBLEU's record of how the last score was computed, for a paper."""

    higher_is_better = True
    signature: str | None = None
    fewest_references: Tensor
    most_references: Tensor

    def __init__(self, size: int) -> None:
        super().__init__(size, torch.long)
        self.add_state("fewest_references", torch.tensor(2**31), dist_reduce_fx="min")
        self.add_state("most_references", torch.tensor(0), dist_reduce_fx="max")

    def update(self, predictions: Sequence[str], references: Sequence[Reference]) -> None:
        super().update(predictions, references)
        for count in {len(as_list(reference)) for reference in references}:
            self.fewest_references = self.fewest_references.clamp(max=count)
            self.most_references = self.most_references.clamp(min=count)

    def sign(self, scorer: BLEU | CHRF) -> None:
        same = self.fewest_references == self.most_references
        scorer.num_refs = int(self.most_references) if same else -1  # which it writes as "var"
        self.signature = str(scorer.get_signature())


class Bleu(SacreMetric):
    """sacreBLEU (cased, exponential smoothing), from 0 to 100.

    `tokenize` names one of sacreBLEU's tokenizers. By default the references of the whole split
    decide, as in `bleu_tokenizer`.
    """

    script_counts: Tensor
    unspaced_sums: Tensor

    def __init__(self, tokenize: str | None = None) -> None:
        super().__init__(10)
        if tokenize not in (None, *BLEU.TOKENIZERS):
            raise InputError(f"tokenize is one of {', '.join(BLEU.TOKENIZERS)}, not {tokenize}.")
        self.bleu = BLEU(force=True, tokenize=tokenize)
        # The choice is known only after the last batch, so each candidate is counted.
        self.unspaced = (
            {} if tokenize else {x: BLEU(force=True, tokenize=x) for x in ("zh", "char")}
        )
        self.add_state("unspaced_sums", torch.zeros(2, 10, dtype=torch.long), dist_reduce_fx="sum")
        self.add_state("script_counts", torch.zeros(3, dtype=torch.long), dist_reduce_fx="sum")

    def figures(self, prediction: str, reference: str) -> list[float]:
        return _ngram_counts(self.bleu, prediction, [reference])

    def figures_for_several(self, prediction: str, references: Sequence[str]) -> list[float]:
        return _ngram_counts(self.bleu, prediction, references)

    def update(self, predictions: Sequence[str], references: Sequence[Reference]) -> None:
        super().update(predictions, references)
        self.script_counts += self.sums.new_tensor(count_scripts(references))
        pairs = list(zip(predictions, map(as_list, references), strict=True))
        for i, bleu in enumerate(self.unspaced.values()):
            rows = [_ngram_counts(bleu, *pair) for pair in pairs]
            self.unspaced_sums[i] += self.sums.new_tensor(rows).sum(dim=0)

    def score(self) -> dict[str, Tensor]:
        scorer, sums = self.bleu, self.sums
        if (name := bleu_tokenizer(*self.script_counts.tolist())) in self.unspaced:
            scorer, sums = self.unspaced[name], self.unspaced_sums[[*self.unspaced].index(name)]
        self.sign(scorer)
        length, reference_length, *ngrams = sums.tolist()
        bleu = BLEU.compute_bleu(ngrams[:4], ngrams[4:], length, reference_length, "exp")
        return {"bleu": torch.tensor(bleu.score)}


def count_scripts(references: Sequence[Reference]) -> list[int]:
    """The letters: all of them, the Chinese ones, and those of other scripts without spaces."""
    text = "".join(x for reference in references for x in as_list(reference))
    return [len(regex.findall(x, text)) for x in (r"\p{L}", r"\p{Han}", f"[{_OTHER_UNSPACED}]")]


def bleu_tokenizer(letters: int, chinese: int, other_unspaced: int) -> str:
    """13a splits at spaces, so it would take a Chinese, Japanese or Thai sentence for one word."""
    if chinese + other_unspaced <= letters / 4:
        return "13a"
    return "char" if other_unspaced > chinese / 10 else "zh"


def _ngram_counts(bleu: BLEU, prediction: str, references: Sequence[str]) -> list[float]:
    one = bleu.corpus_score([prediction], [[reference] for reference in references])
    return [one.sys_len, one.ref_len, *one.counts, *one.totals]


class Chrf(SacreMetric):
    """sacreBLEU's chrF (Popović, 2015), from 0 to 100. `word_order=2` gives chrF++."""

    def __init__(self, word_order: NonNegativeInt = 0) -> None:
        chrf = CHRF(word_order=word_order)
        super().__init__(3 * chrf.order)
        self.chrf = chrf

    def figures(self, prediction: str, reference: str) -> list[float]:
        return self.figures_for_several(prediction, [reference])

    # sacreBLEU has no public way to the n-gram counts, which have to be summed over the ranks.
    def figures_for_several(self, prediction: str, references: Sequence[str]) -> list[float]:
        streams = [[reference] for reference in references]
        return list(self.chrf._extract_corpus_statistics([prediction], streams)[0])

    def score(self) -> dict[str, Tensor]:
        self.sign(self.chrf)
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

    def figures_for_several(self, prediction: str, references: Sequence[str]) -> list[float]:
        """Each kind takes its best reference, as in rouge-score's `score_multi`."""
        each = [self.figures(prediction, reference) for reference in references]
        return [max(scores) for scores in zip(*each, strict=True)]

    def score(self) -> dict[str, Tensor]:
        return dict(zip(self.KINDS, 100 * self.sums / self.count, strict=True))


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

"""The scores of generated text, from its stored predictions."""

from functools import lru_cache

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from seqlab.data.fields import texts_in
from seqlab.tasks.scorers import Faults, Record, Scorer, mean_of
from seqlab.tasks.text_metrics import ExactMatch, Rouge

Pairs = tuple[tuple[str, tuple[str, ...]], ...]  # each row's prediction and its references


def fits(record: Record) -> bool:
    return isinstance(record.get("prediction"), str) and {"score", "reference"} <= record.keys()


def scorer(records: list[Record], figure: str, signature: str) -> Scorer | None:
    pairs = tuple((x["prediction"], tuple(texts_in(x["reference"]))) for x in records)
    settings = dict(part.split(":", 1) for part in signature.split("|") if ":" in part)
    if figure == "exact_match":
        metric = ExactMatch()
        return mean_of([metric.row_figures(*pair)[0] for pair in pairs])
    if figure in Rouge.KINDS:
        return mean_of(100 * _rouge_by_row(pairs)[:, Rouge.KINDS.index(figure)])
    if figure == "bleu" or "tok" in settings:
        signed = settings.get("tok", "13a")  # which may add a version, as in ja-mecab-0.996-IPA
        name = next((x for x in BLEU.TOKENIZERS if signed.startswith(x)), None)
        return _from_counts(BLEU(force=True, tokenize=name), pairs)
    if figure == "chrf" or "nw" in settings:
        return _from_counts(CHRF(word_order=int(settings.get("nw", 0))), pairs)
    return None


def faults(records: list[Record]) -> Faults:
    """chrF suits a single sentence, in any script."""
    chrf = CHRF()
    scores = np.array(
        [chrf.sentence_score(x["prediction"], texts_in(x["reference"])).score for x in records]
    )
    return Faults("chrF", scores, perfect=100)


@lru_cache(maxsize=1)  # a run's four kinds are asked for in a row
def _rouge_by_row(pairs: Pairs) -> np.ndarray:
    metric = Rouge()
    return np.array([metric.row_figures(*pair) for pair in pairs])


def _from_counts(metric: BLEU | CHRF, pairs: Pairs) -> Scorer:
    """With the two methods that sacreBLEU's own significance tests call."""
    by_row = np.array(
        [
            metric._extract_corpus_statistics([text], [[x] for x in references])[0]
            for text, references in pairs
        ],
        dtype=float,
    )

    def compute(counts: np.ndarray) -> np.ndarray:
        totals = (counts @ by_row).astype(int).tolist()
        return np.array([metric._compute_score_from_stats(x).score for x in totals])

    return Scorer(compute, from_sacre=True)

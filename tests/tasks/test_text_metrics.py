import pyarrow.parquet as pq
import pytest
import sacrebleu
from rouge_score.rouge_scorer import RougeScorer

from seqlab.data.sentences import split_sentences
from seqlab.tasks.text_metrics import Bleu, Chrf, ExactMatch, Rouge

PREDICTIONS = ["Two dogs are running in the park.", "a café's naïve owner\nHe smiles.", "", "Go"]
REFERENCES = ["Two dogs run in the park.", "He smiled.\nThe café's owner is naïve", "Empty", "Go"]


def in_two_batches(metric, predictions, references):
    metric.update(predictions[:1], references[:1])
    if predictions[1:]:
        metric.update(predictions[1:], references[1:])
    return {name: float(score) for name, score in metric.compute().items()}


@pytest.mark.parametrize(
    ("predictions", "references"),
    [(PREDICTIONS, REFERENCES), (["a b c x d e f"], ["a b c d e f"]), ([""], ["a"])],
)
def test_bleu_equals_sacrebleu_on_the_whole_corpus(predictions, references):
    expected = sacrebleu.corpus_bleu(predictions, [references]).score
    assert in_two_batches(Bleu(), predictions, references) == pytest.approx({"bleu": expected})


def test_rouge_equals_rouge_score():
    scorer = RougeScorer(Rouge.KINDS, use_stemmer=True)
    scores = list(map(scorer.score, REFERENCES, PREDICTIONS))
    expected = {kind: 25 * sum(s[kind].fmeasure for s in scores) for kind in Rouge.KINDS}
    assert in_two_batches(Rouge(), PREDICTIONS, REFERENCES) == pytest.approx(expected)


@pytest.mark.parametrize("text", ["Мама мыла раму", "今天天气很好", "यह एक वाक्य है"])
def test_rouge_reads_other_scripts(text):
    assert set(in_two_batches(Rouge(), [text], [text]).values()) == {100}


def test_exact_match_ignores_spacing_only():
    scores = in_two_batches(ExactMatch(), ["a  b ", "a B", "ab", "c"], ["a b", "a b", "a b", "c"])
    assert scores == {"exact_match": 0.5}


def test_sentences():
    sentences = [
        'Dr. Li of the U.S. Navy said "No."',
        "It cost 3.5 million!",
        "We left .",
        "so be it",
    ]
    assert split_sentences(" ".join(sentences)) == sentences
    unspaced = ["他说「好。」", "真的吗\N{FULLWIDTH QUESTION MARK}", "是"]
    assert split_sentences("".join(unspaced)) == unspaced


def test_lead_three_scores_what_is_known_for_the_cnn_subset(real_data):
    rows = pq.read_table(real_data("cnn_dailymail") / "test.parquet").to_pydict()
    leads = ["\n".join(split_sentences(article)[:3]) for article in rows["article"]]
    scores = in_two_batches(Rouge(), leads, rows["highlights"])
    figures = [scores[kind] for kind in ("rouge1", "rouge2", "rougeLsum")]
    assert figures == pytest.approx([30.2, 11.9, 26.8], abs=0.3)  # sentence splitters differ


@pytest.mark.parametrize("word_order", [0, 2])
def test_chrf_is_sacrebleus(word_order):
    expected = sacrebleu.corpus_chrf(PREDICTIONS, [REFERENCES], word_order=word_order).score
    assert in_two_batches(Chrf(word_order), PREDICTIONS, REFERENCES) == {
        "chrf": pytest.approx(expected)
    }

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


def test_sentences_are_split_at_stops_but_not_at_abbreviations():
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


@pytest.mark.parametrize(
    ("references", "tokenizer"),
    [
        (["猫在椅子上睡觉", "我们今天去 Paris 的学校", "OK"], "zh"),
        (["猫はいすの上で寝ています", "今日は学校に行きます"], "char"),
        (["แมวนอนบนเก้าอี้", "วันนี้เราไปโรงเรียน"], "char"),
        (["東京", "We went to 東京 by train, and then on foot."], "13a"),
    ],
)
def test_bleu_splits_words_as_the_script_needs(references, tokenizer):
    predictions, bleu = [text[:-1] for text in references], Bleu()
    theirs = sacrebleu.BLEU(tokenize=tokenizer)
    expected = theirs.corpus_score(predictions, [references]).score
    assert expected > 50
    assert in_two_batches(bleu, predictions, references)["bleu"] == pytest.approx(expected)
    assert bleu.signature == str(theirs.get_signature())
    assert in_two_batches(Bleu(), references, references)["bleu"] == pytest.approx(100)


def test_several_references_count_as_in_the_libraries():
    others = ["Two dogs are in the park.", None, "Nothing", "Go on"]
    several = [[x, y] if y else x for x, y in zip(REFERENCES, others, strict=True)]
    for ours, theirs in (Bleu(), sacrebleu.BLEU()), (Chrf(), sacrebleu.CHRF()):
        expected = theirs.corpus_score(PREDICTIONS, [REFERENCES, others]).score
        assert [*in_two_batches(ours, PREDICTIONS, several).values()] == pytest.approx([expected])
        assert ours.signature == str(theirs.get_signature())
    best = RougeScorer(Rouge.KINDS, use_stemmer=True).score_multi(several[0], PREDICTIONS[0])
    expected = {kind: 100 * score.fmeasure for kind, score in best.items()}
    assert in_two_batches(Rouge(), PREDICTIONS[:1], several[:1]) == pytest.approx(expected)


def test_rouge_lsum_splits_sentences_in_lower_case():
    sentences = ["the u.s. team won by 3.5 points.", "mr. li will retire.", "fans sang all night."]
    reference = "Fans sang, and Mr. Li said the team won."
    assert split_sentences(" ".join(sentences), any_case=True) == sentences
    scorer = RougeScorer(["rougeLsum"], use_stemmer=True)
    expected = 100 * scorer.score(reference, "\n".join(sentences))["rougeLsum"].fmeasure
    found = in_two_batches(Rouge(), [" ".join(sentences)], [reference])
    assert found["rougeLsum"] == pytest.approx(expected)
    shuffled = in_two_batches(Rouge(), [" ".join(sentences)], [" ".join(sentences[::-1])])
    assert shuffled["rougeL"] < shuffled["rougeLsum"] == 100

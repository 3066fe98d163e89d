from itertools import chain, count

import numpy as np
import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

from seqlab.data.preprocess import Preprocessor
from seqlab.data.wordpiece import WordPieces
from seqlab.tasks.pretraining.pairs import SentencePairs
from seqlab.tasks.pretraining.spans import SpanCutter, cut_spans

sentence_lengths = st.lists(st.integers(0, 25), max_size=8)


def numbered(documents):
    """Documents of these sentence lengths, in which every token is another number."""
    numbers = count()
    return [[[next(numbers) for _ in range(n)] for n in lengths] for lengths in documents]


def pairs_of(documents, room, seed=0):
    class Ready(SpanCutter):
        def _encode(self, texts):
            return documents

    return SentencePairs(Dataset.from_dict(Ready("", room, True)([])), room, True, seed)


def is_run(ids):
    return ids == list(range(ids[0], ids[-1] + 1))


@given(sentence_lengths, st.integers(3, 20), st.booleans())
def test_spans_fit_and_lose_no_token(lengths, room, for_pairs):
    (sentences,) = numbered([lengths])
    spans = [list(chain(*span)) for span in cut_spans(sentences, room, for_pairs)]
    assert all(1 + for_pairs <= len(span) <= room and is_run(span) for span in spans)
    if not for_pairs:
        assert list(chain(*spans)) == list(range(sum(lengths)))
    elif sum(lengths) > 1:
        assert set(chain(*spans)) == set(range(sum(lengths)))


@given(
    st.lists(sentence_lengths.filter(lambda x: sum(x) > 1), min_size=2, max_size=4),
    st.integers(3, 20),
)
def test_a_pair_fits_and_its_label_is_true(lengths, room):
    documents = numbered(lengths)
    owner = {token: i for i, text in enumerate(documents) for token in chain(*text)}
    pairs = pairs_of(documents, room)
    for row in range(len(pairs)):
        example = pairs[0, row]
        first, second = example["segments"]
        assert is_run(first) and is_run(second) and len(first) + len(second) <= room
        if example["is_random"]:
            assert owner[first[0]] != owner[second[0]]
        else:
            assert second[0] == first[-1] + 1 and owner[first[0]] == owner[second[-1]]


def test_pairs_are_whole_sentences_half_from_elsewhere_and_length_gives_no_hint():
    rng = np.random.default_rng(0)
    documents = numbered(rng.integers(5, 40, rng.integers(2, 15)) for _ in range(300))
    starts, ends = ({s[i] for text in documents for s in text} for i in (0, -1))
    pairs = pairs_of(documents, 125)
    examples = [pairs[epoch, row] for epoch in range(5) for row in range(len(pairs))]

    assert all(x[0] in starts and x[-1] in ends for e in examples for x in e["segments"])
    labels = np.array([e["is_random"] for e in examples])
    lengths = np.array([sum(map(len, e["segments"])) for e in examples])
    assert labels.mean() == pytest.approx(0.5, abs=0.03)
    assert lengths.mean() > 0.7 * 125
    best_rule = max(abs(((lengths > n) == labels).mean() - 0.5) for n in range(125))
    assert best_rule < 0.06


def test_a_pair_depends_on_seed_and_epoch_alone():
    def drawn(seed, epoch, rows):
        pairs = pairs_of(numbered([[3] * 20] * 4), 15, seed)
        return {row: pairs[epoch, row]["segments"] for row in rows}

    assert drawn(0, 0, range(16)) == drawn(0, 0, reversed(range(16)))
    assert drawn(0, 1, range(16)) != drawn(0, 0, range(16)) != drawn(1, 0, range(16))


def test_markers_in_a_document_are_text_and_its_line_break_is_not():
    text = "A [SEP] is a [MASK] word<br />and more"
    tokenizer = WordPieces(200).fit([[text]])
    spans = SpanCutter(Preprocessor(tokenizer), 50, True, "<br />")([text, "", " \n"])
    (ids,), (ends,) = spans["ids"], spans["ends"]
    assert tokenizer.decode(ids[: ends[0]]) == "a [ sep ] is a [ mask ] word"
    assert tokenizer.decode(ids[ends[0] :]) == "and more"

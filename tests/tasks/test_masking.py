import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqlab.tasks.pretraining.masking import Masker, original_ids
from tests.tiny_bert import tokenizer

TOKENIZER = tokenizer()
UNKNOWN, FIRST, SEPARATOR, MASK = 1, 2, 3, 4


def rows(pairs, seed=0):
    rng = np.random.default_rng(seed)
    return [{"segments": pair, "is_random": i % 2, "rng": rng} for i, pair in enumerate(pairs)]


def test_a_batch_is_seven_tensors():
    batch = Masker(TOKENIZER, 128, 0.15)(rows([[[7, 8], [9]], [[7], [8]]]))
    shapes = [(2, 128)] * 3 + [(2,)] + [(2, 20)] * 3
    assert [tuple(tensor.shape) for tensor in vars(batch).values()] == shapes
    assert batch.segments[0, :7].tolist() == [0, 0, 0, 0, 1, 1, 0]
    assert batch.mask.sum(dim=1).tolist() == [6, 5] and batch.is_random.tolist() == [0, 1]


@pytest.mark.parametrize(("rate", "length"), [(0.15, 62), (0.15, 5), (0.4, 30)])
def test_tokens_are_masked_replaced_and_kept_at_berts_rates(rate, length):
    texts = np.random.default_rng(1).integers(5, 80, (20_000 // length, 2, length)).tolist()
    batch = Masker(TOKENIZER, 128, rate)(rows(texts))
    used = batch.masked_weights > 0
    shown, gold = batch.ids.gather(1, batch.masked_positions)[used], batch.masked_ids[used]

    assert used.sum() / np.size(texts) == pytest.approx(rate, abs=0.003)
    assert (shown == MASK).float().mean() == pytest.approx(0.8, abs=0.015)
    assert (shown == gold).float().mean() == pytest.approx(0.1, abs=0.012)
    swapped = shown[(shown != MASK) & (shown != gold)]
    assert len(swapped) / len(shown) == pytest.approx(0.1, abs=0.012)
    assert swapped.min() == 5 and len(swapped.unique()) >= 73
    in_first = batch.masked_positions[used] <= length
    assert in_first.float().mean() == pytest.approx(0.5, abs=0.02)


segment = st.lists(st.sampled_from([UNKNOWN, 5, 6, 79]), min_size=1, max_size=10)


@given(st.lists(segment, min_size=1, max_size=2), st.floats(0.01, 1), st.integers(0, 99))
def test_no_special_token_is_chosen_and_the_text_can_be_restored(segments, rate, seed):
    batch = Masker(TOKENIZER, 23, rate)(rows([segments], seed))
    ids, mask, _, _, positions, gold, weights = (tensor[0] for tensor in vars(batch).values())
    positions, gold = positions[weights > 0], gold[weights > 0]
    text = [FIRST, *(token for part in segments for token in [*part, SEPARATOR])]

    assert ids.index_put((positions,), gold)[mask].tolist() == text
    assert (gold > MASK).all() and (ids[positions] >= MASK).all()
    assert (max(text) > MASK) <= len(positions) <= math.ceil(rate * 23)
    assert torch.equal(positions, positions.unique())


def test_rounding_adds_no_slot_for_a_masked_token():
    assert Masker(TOKENIZER, 100, 0.07).slots == 7


def in_words(tokens):
    """Each token's word number, where the ids from 60 on continue a word."""
    return np.cumsum([token < 60 for token in tokens])


def whole_word_masker(rate, initial_rate=None):
    masker = Masker(TOKENIZER, 64, rate, initial_rate=initial_rate)
    masker.whole_words, masker.continues_word[60:] = True, True
    return masker


def training_rows(texts, seed=0):
    return [row | {"is_training": True} for row in rows([[text] for text in texts], seed)]


words = st.lists(st.sampled_from([[5], [6, 60], [7, 61, 62]]), min_size=1, max_size=20)


@given(words, st.floats(0.1, 0.5), st.floats(0, 0.5), st.integers(0, 99))
def test_words_stay_whole_at_any_rate_and_the_text_can_be_restored(words, rate, extra, seed):
    masker, text = whole_word_masker(rate, rate + extra), np.concatenate(words).tolist()
    first = masker(training_rows([text], seed))
    for batch, aim in (first, rate + extra), (masker.thinned(first, rate), rate):
        chosen = batch.masked_positions[batch.masked_weights > 0].numpy() - 1
        numbers = in_words(text)
        assert sorted(chosen) == np.flatnonzero(np.isin(numbers, numbers[chosen])).tolist()
        assert len(chosen) and abs(len(chosen) - aim * len(text)) < 4
        assert original_ids(batch)[batch.mask].tolist() == [FIRST, *text, SEPARATOR]


@pytest.mark.parametrize("rate", [0.4, 0.27, 0.15])
def test_a_falling_rate_holds_for_short_and_long_words_alike(rate):
    rng, masker = np.random.default_rng(0), whole_word_masker(0.15, 0.4)
    choices = rng.integers(2, size=(400, 30))
    texts = [[token for x in text for token in ([5], [6, 60])[x]] for text in choices]
    batch = masker.thinned(masker(training_rows(texts)), rate)
    gold, tokens = batch.masked_ids[batch.masked_weights > 0], np.concatenate(texts)
    for token in 5, 60:
        assert (gold == token).sum() / (tokens == token).sum() == pytest.approx(rate, abs=0.02)


def test_rows_to_score_are_masked_alike_under_any_training_options():
    texts = [[[5, 6, 60, 7, 61, 62] * 5]] * 4
    ours, plain = (
        x(rows(texts)) for x in (whole_word_masker(0.15, 0.4), Masker(TOKENIZER, 64, 0.15))
    )
    torch.testing.assert_close(vars(ours), vars(plain))


def test_the_pieces_that_continue_a_word_are_those_that_the_tokenizer_marks():
    found = np.flatnonzero(Masker(TOKENIZER, 64, 0.15, whole_words=True).continues_word)
    assert set(found) == {x for token, x in TOKENIZER.get_vocab().items() if token[:2] == "##"}
    assert len(found) > 0

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from seqlab.models.bow import BagOfNgrams, BagOfWords
from seqlab.nn.sequences import concatenate

texts = st.lists(st.lists(st.integers(0, 5), max_size=8), min_size=1, max_size=5)


@pytest.mark.parametrize("sparse", [False, True])
def test_bag_of_words_is_a_sum_and_three_dense_layers(sparse):
    model = BagOfWords(30, num_classes=2, init_scale=0.5, sparse=sparse)
    dense = [layer for layer in model.layers if isinstance(layer, nn.Linear)]
    assert [layer.weight.shape for layer in dense] == [(128, 128), (96, 128), (2, 96)]

    rows = [[3, 3, 7], [], [29]]
    expected = torch.stack([model.embedding.weight[row].sum(dim=0) for row in rows])
    for layer in dense:
        expected = layer(expected.tanh())
    logits = model(*concatenate(rows))
    logits.sum().backward()

    assert_close(logits, expected)
    assert model.embedding.weight.grad.is_sparse == sparse


@given(texts, st.integers(1, 4))
def test_one_feature_for_each_distinct_ngram_within_a_text(rows, order):
    model = BagOfNgrams(2, order=order, buckets=8)
    model.buckets = 2**31  # no collisions, without a table of that size
    text, bucket = model.features(*concatenate(rows))

    def ngrams(row):
        starts = range(len(row))
        return {tuple(row[i : i + n]) for n in range(1, order + 1) for i in starts}

    for i, row in enumerate(rows):
        assert len(bucket[text == i]) == len(ngrams(row))
        assert bucket[text == i].tolist() == model.features(*concatenate([row]))[1].tolist()
    assert len(bucket.unique()) == len(set().union(*map(ngrams, rows)))


def test_ratios_are_naive_bayes_log_counts():
    model = BagOfNgrams(2, order=1, buckets=101)
    model.count([(*concatenate([[5, 5, 6], [5], [6]]), torch.tensor([1, 1, 0]))])
    bucket = model.features(*concatenate([[5]]))[1]

    ratio = math.log((2 + 1) / (3 + 101)) - math.log((0 + 1) / (1 + 101))
    assert_close(model.ratios[bucket], torch.tensor([[-ratio, ratio]]))

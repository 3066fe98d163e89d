import math

import pytest
import torch
from torch import nn

from seqlab.models.lstm import LSTMSeq2Seq
from seqlab.predictors.classifier import Classifier
from seqlab.predictors.generator import Generator
from seqlab.search.options import SearchOptions
from seqlab.tasks.classification import Classification
from seqlab.tasks.seq2seq import Seq2Seq
from seqlab.training.terms import batch_loss


class FirstToken(nn.Module):
    def forward(self, ids, lengths):
        return nn.functional.one_hot(ids[lengths.cumsum(0) - lengths], 4).float()


def test_classification_scores_by_hand():
    task = Classification(Classifier(FirstToken(), ["a", "b", "c", "unseen"]))
    pairs = [(0, 0), (0, 0), (1, 0), (1, 1), (0, 2)]  # predicted, true
    rows = [{"source_ids": [predicted, 3], "label_id": true} for predicted, true in pairs]
    for part in rows[:4], rows[4:]:
        task.evaluate(task.collate(part), testing=False)

    expected = {"acc": 3 / 5, "loss": math.log(math.e + 3) - 3 / 5, "macro_f1": 4 / 9}
    expected |= {"precision/b": 1 / 2, "recall/b": 1, "f1/a": 2 / 3, "f1/c": 0, "support/a": 3}
    scores = task.scores()
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


@torch.no_grad()
def test_seq2seq_loss_weighs_every_token_alike_and_is_not_smoothed():
    generator = Generator(LSTMSeq2Seq(9, 1, width=4, init_scale=2.0), None, SearchOptions())
    task = Seq2Seq(generator, label_smoothing=0.3, decode_validation=False)
    rows = [{"source_ids": [2, 1], "target_ids": target} for target in ([1], [3, 4, 5, 6, 7, 1])]
    for row in rows:
        task.evaluate(task.collate([row]), testing=False)

    loss = batch_loss(Seq2Seq(generator), task.collate(rows)).item()
    assert task.scores() == pytest.approx({"loss": loss, "perplexity": math.exp(loss)}, rel=1e-5)
    assert batch_loss(task, task.collate(rows)).item() != pytest.approx(loss)

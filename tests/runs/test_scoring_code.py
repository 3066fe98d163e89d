"""Which edits count as a change of the scoring code."""

import importlib
import sys

import pytest

from seqlab.runs.scoring_code import scoring_digests
from seqlab.runs.scoring_record import changed_parts

MODULE = '''
import torch
from lightning import LightningModule
from torch import nn
from torchmetrics import Accuracy

THRESHOLD = 0.5

def share(hits):
    return hits.float().mean()

class Net(LightningModule):
    def __init__(self, smoothing=0.0, top=1, width=4):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(nn.Linear(2, width), nn.ReLU(), nn.Linear(width, 3))
        self.criterion = nn.CrossEntropyLoss(label_smoothing=smoothing)
        self.accuracy = Accuracy("multiclass", num_classes=3, average="micro")

    def features(self, x):
        return x * 2

    def forward(self, x):
        return self.net(self.features(x))

    def step(self, batch):
        """Shared."""
        logits = self(batch[0]) + self.net(self.features(batch[0]))
        loss = self.criterion(logits, batch[1])
        return loss, logits

    def training_step(self, batch):
        return self.step(batch)[0] * 1

    def validation_step(self, batch):
        loss, logits = self.step(batch)
        self.log("val/loss", loss)
        self.log("val/acc", self.accuracy(logits, batch[1]))
        self.log("val/sure", share(logits.topk(self.hparams.top).values > THRESHOLD))
'''


@pytest.fixture
def changed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def digests(name, text, direction):
        (tmp_path / f"{name}.py").write_text(text)
        importlib.invalidate_caches()
        module = importlib.import_module(name).Net()
        del sys.modules[name]
        return scoring_digests(module, ["forward"], direction)

    def by_edit(old, new, direction="max"):
        assert old in MODULE
        before = digests("before", MODULE, direction)
        return changed_parts(before, digests("after", MODULE.replace(old, new), direction))

    return by_edit


@pytest.mark.parametrize(
    "old, new",
    [
        ("nn.ReLU()", "nn.Tanh()"),
        ("width=4", "width=8"),
        ("x * 2", "x * 3"),
        ("[0] * 1", "[0] * 2"),
        ('"""Shared."""', "# A comment\n"),
        ("smoothing=0.0", "smoothing=0.1"),
        ("        return loss, l", "        loss += logits.std()\n        return loss, l"),
    ],
)
def test_an_edit_to_the_model_or_the_training_does_not_count(changed, old, new):
    assert not changed(old, new)


@pytest.mark.parametrize(
    "old, new, direction, name",
    [
        (".mean()", ".mean() + 0.1", "max", "share"),
        ("= 0.5", "= 0.4", "max", "THRESHOLD"),
        ("top=1", "top=2", "max", "hparams.top"),
        ('"micro"', '"macro"', "max", "self.accuracy"),
        ("return loss, logits", "return loss, logits * 2", "max", "step"),
        ('"val/loss", loss', '"val/loss", -loss', "max", "validation_step"),
        ("smoothing=0.0", "smoothing=0.1", "min", "self.criterion"),
        (
            "logits, batch[1])\n        return",
            "logits, batch[1]) / 2\n        return",
            "min",
            "step",
        ),
    ],
)
def test_an_edit_that_reaches_a_score_counts(changed, old, new, direction, name):
    assert name in changed(old, new, direction)

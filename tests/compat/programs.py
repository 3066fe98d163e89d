"""Programs of version 0.1, after the upgrade steps of CHANGELOG.md. They train as they did."""

import torch
from torch.nn.functional import cross_entropy
from torchmetrics import MeanSquaredError

from seqlab.contracts import Loss
from seqlab.tasks.classification import Classification
from seqlab.tasks.means import Mean
from seqlab.tasks.pretraining import Pretraining


class Focal(Classification):
    def losses(self, batch):
        losses = cross_entropy(self.model(batch.ids, batch.lengths), batch.labels, reduction="none")
        return {"focal": Loss((1 - (-losses).exp()) ** 2 * losses)}


class Penalised(Classification):
    def losses(self, batch):
        return super().losses(batch) | {"size": Loss(self.logits(batch).square().mean())}


class Scored(Classification):
    def __init__(self, **options):
        super().__init__(**options)
        self.mse, self.metrics = MeanSquaredError(), Mean()

    def evaluate(self, batch, testing):
        probabilities = self.model(batch.ids, batch.lengths).softmax(-1)
        self.mse.update(probabilities, torch.eye(3)[batch.labels])
        self.metrics.update(probabilities.amax(-1))
        return super().evaluate(batch, testing)

    def scores(self):
        own = {"mse": float(self.mse.compute()), "confidence": float(self.metrics.compute())}
        self.mse.reset(), self.metrics.reset()
        return super().scores() | own

    def init_from_data(self, batches):
        super().init_from_data(batches)
        with torch.no_grad():
            self.model.layers[-1].bias.fill_(len(next(iter(batches)).labels) / 100)


class HalfNextSentence(Pretraining):
    def losses(self, batch):
        terms = super().losses(batch)
        return terms | {"nsp_loss": terms["nsp_loss"]._replace(weight=0.5)}


def halving(optimizer, steps, warmup_steps):
    return torch.optim.lr_scheduler.StepLR(optimizer, steps // 2, 0.5)

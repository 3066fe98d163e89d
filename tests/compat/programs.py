"""Tasks, data modules and schedules as a user of version 0.1 wrote them. Do not modernise them."""

from typing import NamedTuple

import torch
from torch.nn.functional import cross_entropy, kl_div, mse_loss
from torchmetrics import MeanSquaredError

from seqlab.data.synthetic import Topics
from seqlab.models.lstm import LSTMSeq2Seq
from seqlab.nn.sequences import concatenate
from seqlab.tasks.base import Task
from seqlab.tasks.classification import Classification
from seqlab.tasks.means import Mean
from seqlab.tasks.pretraining import Pretraining
from seqlab.tasks.seq2seq import Seq2Seq
from seqlab.training.checkpoints import BestCheckpoint


class Focal(Classification):
    def loss(self, batch):
        ids, lengths, labels, _ = batch
        losses = cross_entropy(self.model(ids, lengths), labels, reduction="none")
        return ((1 - (-losses).exp()) ** 2 * losses).mean()


class Penalised(Classification):
    """Correct: the penalty is a term of its own, and `counts` names it."""

    def measures(self, batch):
        size = self.model(batch.ids, batch.lengths).square().mean()
        return super().measures(batch) | {"size": size, "rows": torch.tensor(len(batch.labels) / 1)}

    def counts(self, batch):
        return super().counts(batch) | {"size": len(batch.labels)}


class Untrained(Penalised):
    def counts(self, batch):
        return Classification.counts(self, batch)


class TrainedTwice(Classification):
    def measures(self, batch):
        logits = self.model(batch.ids, batch.lengths)
        kl = kl_div(logits.log_softmax(-1), torch.full_like(logits, 1 / 3), reduction="batchmean")
        return {"loss": cross_entropy(logits, batch.labels) + 0 * kl, "kl": kl}

    def counts(self, batch):
        return super().counts(batch) | {"kl": len(batch.labels)}


class WithTemperature(Classification):
    def __init__(self, predictor, **options):
        super().__init__(predictor, **options)
        self.temperature = torch.nn.Parameter(torch.tensor(2.0))

    def loss(self, batch):
        return cross_entropy(self.model(batch.ids, batch.lengths) / self.temperature, batch.labels)


class Scored(Classification):
    def __init__(self, predictor, label_smoothing, optimizer=None, schedule=None, compile=False):
        super().__init__(predictor, label_smoothing, optimizer=optimizer, schedule=schedule)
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

    def observe(self, batches):
        super().observe(batches)
        with torch.no_grad():
            self.model.layers[-1].bias.fill_(len(next(iter(batches)).labels) / 100)


class Rows(NamedTuple):
    ids: torch.Tensor
    lengths: torch.Tensor
    one_hot: torch.Tensor
    examples: list


class FromScratch(Task):
    learns_from = "label"

    def __init__(self, predictor, label_smoothing, **options):
        super().__init__(predictor, **options)
        self.classifier, self.mean = predictor, Mean()

    @classmethod
    def collate(cls, rows):
        one_hot = torch.eye(3)[[int(row["label_id"]) for row in rows]]
        return Rows(*concatenate([row["source_ids"] for row in rows]), one_hot, cls.examples(rows))

    def loss(self, batch):
        return mse_loss(self.model(batch.ids, batch.lengths), batch.one_hot)

    def counts(self, batch):
        return {"tokens": len(batch.ids), "loss": len(batch.lengths)}

    def evaluate(self, batch, testing):
        self.mean.update(self.loss(batch))
        return self.classifier.answers(self.model(batch.ids, batch.lengths))

    def scores(self):
        loss = float(self.mean.compute())
        self.mean.reset()
        return {"loss": loss}


class Sharpened(Seq2Seq):
    def logits(self, batch):
        return 2 * super().logits(batch)

    def loss(self, batch):
        return super().loss(batch) + self.logits(batch).square().mean() / batch.target.size(1)


class HalfNextSentence(Pretraining):
    def measures(self, batch):
        found = super().measures(batch)
        half = found["nsp_loss"] / 2
        return found | {"nsp_loss": half, "loss": found["mlm_loss"] + half}


class IgnoredLoss(Pretraining):
    """Version 0.1 never called this."""

    def loss(self, batch):
        return 2 * super().loss(batch)


class NarrowLSTM(LSTMSeq2Seq):
    """It names each key that model=lstm had, and takes no others."""

    def __init__(
        self,
        vocab_size,
        end_id,
        variant,
        width,
        num_layers,
        dropout,
        init_scale,
        bidirectional,
        tie_embeddings,
        tanh,
    ):
        super().__init__(vocab_size, end_id, variant=variant, width=width, num_layers=num_layers)


class NarrowCheckpoint(BestCheckpoint):
    def __init__(self, dirpath, monitor, mode):
        super().__init__(dirpath, monitor, mode)


class SizedByField(Topics):
    def require(self, field):
        super().require(field)
        self.sizes["train"] = {"label": 24}[field]


def halving(optimizer, steps, warmup_steps):
    return torch.optim.lr_scheduler.StepLR(optimizer, steps // 2, 0.5)

"""Variants of examples/lightning, which is on the path when --config-dir names it."""

import random

import numpy as np
import torch
import torchmetrics
from stripes import StripeNet, Stripes
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, Subset, random_split


class WithObjects(StripeNet):
    """As in lightning-hydra-template: objects among the hyperparameters, and a plateau schedule."""

    def __init__(self, optimizer, head, channels, dropout, lr):
        super().__init__(channels, dropout, lr)
        self.net.append(head)

    def configure_optimizers(self):
        optimizer = self.hparams.optimizer(self.parameters(), lr=self.hparams.lr)
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, threshold=0.9)
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": plateau, "monitor": "val/loss"},
        }


class TwoOptimizers(StripeNet):
    """One network learns a noise under which the other fails."""

    def __init__(self, channels, dropout, lr):
        super().__init__(channels, dropout, lr)
        self.automatic_optimization, self.adversary = False, nn.Linear(8, 8)

    def training_step(self, batch, batch_idx):
        images, labels = batch
        for optimizer, sign in zip(self.optimizers(), (1, -1), strict=True):
            noise = self.adversary(torch.randn_like(images)).tanh() / 10
            optimizer.zero_grad()
            self.manual_backward(sign * self.step((images + noise, labels), "train"))
            optimizer.step()

    def configure_optimizers(self):
        return [
            torch.optim.Adam(x.parameters(), self.hparams.lr) for x in (self.net, self.adversary)
        ]


class StatefulLoader(DataLoader):
    """It has a random state of its own, which only its `state_dict` can bring back."""

    def __init__(self, images, batch_size):
        super().__init__(images, batch_size)
        self.epoch = self.done = 0

    def __iter__(self):
        if self.done == len(self):
            self.epoch, self.done = self.epoch + 1, 0
        random = torch.Generator().manual_seed(self.epoch)
        batches = torch.randperm(len(self.dataset), generator=random).split(self.batch_size)
        for rows in batches[self.done :]:
            self.done += 1
            yield self.dataset[rows]

    def state_dict(self):
        return {"epoch": self.epoch, "done": self.done}

    def load_state_dict(self, state):
        self.epoch, self.done = state["epoch"], state["done"]


class StatefulStripes(Stripes):
    def train_dataloader(self):
        return StatefulLoader(self.images(seed=0), self.batch_size)


class OwnGenerators(Stripes):
    """The order, the noise and the flips each come from a generator that is not a global one."""

    def train_dataloader(self):
        order = torch.Generator().manual_seed(0)
        self.noise, self.flips = np.random.default_rng(0), random.Random(0)
        options = {"shuffle": True, "generator": order, "collate_fn": self.augmented}
        return DataLoader(self.images(seed=0), self.batch_size, **options)

    def augmented(self, rows):
        images, labels = torch.utils.data.default_collate(rows)
        images = images + torch.tensor(self.noise.normal(size=images.shape), dtype=torch.float32)
        return images.flip(-1) if self.flips.random() < 0.5 else images, labels


class EpochFigures(StripeNet):
    """As in lightning-hydra-template: figures over a training epoch, and the best one so far."""

    def __init__(self, channels, dropout, lr):
        super().__init__(channels, dropout, lr)
        self.train_acc = torchmetrics.Accuracy("multiclass", num_classes=2)
        self.worst_loss = torchmetrics.MaxMetric()

    def training_step(self, batch, batch_idx):
        logits = self.net(batch[0])
        loss = nn.functional.cross_entropy(logits, batch[1])
        self.train_acc(logits, batch[1])
        self.log("train/acc", self.train_acc, on_step=False, on_epoch=True)
        self.log("train/loss", loss, on_step=False, on_epoch=True)
        self.log("train/rows", float(len(logits)), on_step=False, on_epoch=True, reduce_fx="sum")
        return loss

    def validation_step(self, batch, batch_idx):
        loss = self.step(batch, "val")
        if not self.trainer.sanity_checking:
            self.worst_loss.update(loss)

    def on_validation_epoch_end(self):
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            self.log("val/worst_loss", self.worst_loss.compute())


class ManyFigures(StripeNet):
    """Each way in which a module can log a figure. Its weights follow a script, not the data."""

    def __init__(self, channels, dropout, lr):
        super().__init__(channels, dropout, lr)
        metrics = {
            "acc": torchmetrics.Accuracy("binary"),
            "auroc": torchmetrics.AUROC("binary"),
            "spearman": torchmetrics.SpearmanCorrCoef(),
            "pearson": torchmetrics.PearsonCorrCoef(),
        }
        self.metrics, self.count = torchmetrics.MetricCollection(metrics), torchmetrics.SumMetric()
        self.register_buffer("shift", torch.tensor(0.0))
        self.chances = []

    def training_step(self, batch, batch_idx):
        self.shift.fill_([0.9, 0.2, -0.6][self.current_epoch])
        self.log("train/label", batch[1].float().mean(), on_step=False, on_epoch=True)
        return self.net(batch[0]).sum() * 0

    def step(self, batch, split):
        chances, labels = (batch[0][:, 0, 0, 0] + self.shift).sigmoid(), batch[1].float()
        self.log(f"{split}/loss", (chances - labels).square().mean())
        self.log(f"{split}/synced", (chances - labels).abs().mean(), sync_dist=True)
        self.log(f"{split}/spread", chances.max() - chances.min(), sync_dist=True)
        self.log(f"{split}/rows", float(len(labels)), reduce_fx="sum", sync_dist=True)
        self.log(f"{split}/highest", chances.max(), reduce_fx="max")
        for name, metric in self.metrics.items():
            metric.update(chances, batch[1] if name in ("acc", "auroc") else labels)
            self.log(f"{split}/{name}", metric, metric_attribute=f"metrics.{name}")
        self.count.update(len(labels))
        self.chances.append(chances)

    def end(self, split):
        self.log(f"{split}/count", self.count.compute())
        self.log(f"{split}/gathered", self.all_gather(torch.cat(self.chances)).sum())
        self.count.reset(), self.chances.clear()

    def on_validation_epoch_end(self):
        self.end("val")

    def on_test_epoch_end(self):
        self.end("test")


class OwnSampler(Stripes):
    def val_dataloader(self):
        rows, trainer = self.images(seed=1), self.trainer
        sampler = DistributedSampler(rows, trainer.world_size, trainer.global_rank, shuffle=False)
        return DataLoader(rows, self.batch_size, sampler=sampler)


class DividesItsRows(Stripes):
    def val_dataloader(self):
        own = range(self.trainer.global_rank, self.size, self.trainer.world_size)
        return DataLoader(Subset(self.images(seed=1), own), self.size)


class Remembers(StripeNet):
    """test/seen is the share of the rows that it was trained on, by their first pixel."""

    def __init__(self, channels, dropout, lr):
        super().__init__(channels, dropout, lr)
        self.register_buffer("seen", torch.zeros(1000))
        self.count = 0

    def training_step(self, batch, batch_idx):
        self.seen[self.count : self.count + len(batch[0])] = batch[0][:, 0, 0, 0]
        self.count += len(batch[0])
        return super().training_step(batch, batch_idx)

    def step(self, batch, split):
        self.log(f"{split}/seen", torch.isin(batch[0][:, 0, 0, 0], self.seen).float().mean())
        return super().step(batch, split)


class DrawnInSetup(Stripes):
    def __init__(self, size, batch_size, pattern):
        super().__init__(size, batch_size)
        self.pattern, self.parts = pattern, {}

    def setup(self, stage):
        names = ["train", "val", "test"]
        wanted = {"fit": names[:2], "validate": ["val"], "test": ["test"]}[stage]
        if self.pattern == "new_rows_by_stage":
            for name in wanted:
                images = torch.randn(self.size, 1, 8, 8)
                self.parts[name] = list(zip(images, torch.arange(self.size) % 2, strict=True))
        elif not (self.pattern == "split_once" and self.parts):
            parts = dict(zip(names, random_split(self.images(0), [0.6, 0.2, 0.2]), strict=True))
            self.parts |= {x: parts[x] for x in (wanted if "by_stage" in self.pattern else names)}

    def train_dataloader(self):
        return DataLoader(self.parts["train"], self.batch_size, shuffle=True)

    def val_dataloader(self):
        return DataLoader(self.parts["val"], self.batch_size)

    def test_dataloader(self):
        return DataLoader(self.parts["test"], self.batch_size)


class WithSecret(StripeNet):
    def __init__(self, api_key, channels, dropout, lr):
        super().__init__(channels, dropout, lr)
        WithSecret.given = api_key


class TestsOnValidation(Stripes):
    def val_dataloader(self):
        return DataLoader(Subset(self.images(seed=2), range(self.size)[::-1]), 5)

"""Variants of examples/lightning, which is on the path when --config-dir names it."""

import torch
from stripes import StripeNet, Stripes
from torch import nn
from torch.utils.data import DataLoader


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

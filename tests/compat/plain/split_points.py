"""A plain module, and a DataModule that draws its splits from the global random generator.

The runs in v3/ record this code, so an edit to it would make them other runs.
"""

import torch
from lightning import LightningDataModule, LightningModule
from torch.utils.data import DataLoader, TensorDataset, random_split


class Net(LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(4, 2)

    def step(self, batch, split):
        loss = torch.nn.functional.cross_entropy(self.layer(batch[0]), batch[1])
        self.log(f"{split}/loss", loss)
        return loss

    def training_step(self, batch, index):
        return self.step(batch, "train")

    def validation_step(self, batch, index):
        self.step(batch, "val")

    def test_step(self, batch, index):
        self.step(batch, "test")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)


class Points(LightningDataModule):
    parts = None

    def setup(self, stage):
        points = torch.randn(48, 4, generator=torch.Generator().manual_seed(0))
        rows = TensorDataset(points, (points[:, 0] > 0).long())
        self.parts = self.parts or random_split(rows, [32, 8, 8])

    def train_dataloader(self):
        return DataLoader(self.parts[0], 8, shuffle=True)

    def val_dataloader(self):
        return DataLoader(self.parts[1], 8)

    def test_dataloader(self):
        return DataLoader(self.parts[2], 8)

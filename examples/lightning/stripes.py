"""A LightningModule and a LightningDataModule that import nothing but Lightning and torch."""

import torch
from lightning import LightningDataModule, LightningModule
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class StripeNet(LightningModule):
    def __init__(self, channels: int, dropout: float, lr: float):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(
            nn.Conv2d(1, channels, kernel_size=3),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Flatten(),
            nn.Linear(channels * 6 * 6, 2),
        )

    def step(self, batch, split):
        images, labels = batch
        logits = self.net(images)
        loss = nn.functional.cross_entropy(logits, labels)
        accuracy = (logits.argmax(dim=-1) == labels).float().mean()
        self.log_dict({f"{split}/loss": loss, f"{split}/acc": accuracy})
        return loss

    def training_step(self, batch, batch_idx):
        return self.step(batch, "train")

    def validation_step(self, batch, batch_idx):
        self.step(batch, "val")

    def test_step(self, batch, batch_idx):
        self.step(batch, "test")

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.hparams.lr)


class Stripes(LightningDataModule):
    """Noisy images of 8 by 8 pixels, with horizontal (label 0) or vertical stripes (label 1)."""

    def __init__(self, size: int, batch_size: int):
        super().__init__()
        self.size, self.batch_size = size, batch_size

    def images(self, seed):
        random = torch.Generator().manual_seed(seed)
        labels = torch.randint(2, (self.size,), generator=random)
        horizontal = (torch.arange(8.0) % 2)[:, None].expand(8, 8)
        clean = torch.stack([horizontal, horizontal.T])[labels]
        noise = torch.randn(clean.shape, generator=random)
        return TensorDataset((clean + noise)[:, None], labels)

    def train_dataloader(self):
        return DataLoader(self.images(seed=0), self.batch_size, shuffle=True)

    def val_dataloader(self):
        return DataLoader(self.images(seed=1), self.batch_size)

    def test_dataloader(self):
        return DataLoader(self.images(seed=2), self.batch_size)

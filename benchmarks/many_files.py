"""The time of a plain module's first and second launch over a folder of many small files.

The second launch finds the run finished, and only checks that its files are unchanged. With
--beside, the same launches run under another checkout of seqlab too.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.machine import processor

MODULE = """
import pathlib, torch
from lightning import LightningDataModule, LightningModule

class Net(LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch, index):
        return self.layer(batch[:, None].float()).square().mean()

    def validation_step(self, batch, index):
        self.log("val/loss", self.training_step(batch, index))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)

class Files(torch.utils.data.Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return float(self.paths[index].read_text())

class Data(LightningDataModule):
    def __init__(self, data_dir):
        super().__init__()
        self.data_dir = data_dir

    def setup(self, stage):
        self.paths = sorted(pathlib.Path(self.data_dir).rglob("*.txt"))

    def train_dataloader(self):
        return torch.utils.data.DataLoader(Files(self.paths), 1000)

    def val_dataloader(self):
        return torch.utils.data.DataLoader(Files(self.paths[:100]), 100)
"""


def write_project(folder: Path, files: int, subfolders: int) -> None:
    texts = {
        "conf/many.py": MODULE,
        "conf/model/net.yaml": "_target_: many.Net",
        "conf/data/many.yaml": "_target_: many.Data\ndata_dir: images",
    }
    texts |= {f"images/{x % subfolders}/{x}.txt": "1" for x in range(files)}
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def seconds_of_launch(folder: Path, checkout: Path) -> float:
    command = [sys.executable, "-c", "from seqlab.cli.main import train; train()"]
    command += ["--config-dir", "conf", "model=net", "data=many", "seed=1", "trainer.max_epochs=1"]
    variables, start = os.environ | {"PYTHONPATH": str(checkout / "src")}, time.perf_counter()
    command.append(f"hydra.run.dir=runs/{checkout.name}")
    subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--subfolders", type=int, default=100)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    options = parser.parse_args()
    print(processor())
    with TemporaryDirectory() as folder:
        write_project(Path(folder), options.files, options.subfolders)
        for checkout in filter(None, [options.beside, Path(__file__).resolve().parents[1]]):
            first, *later = (seconds_of_launch(Path(folder), checkout.resolve()) for _ in range(4))
            print(f"{checkout}: first launch {first:.1f} s, later ones {sorted(later)[1]:.1f} s")


if __name__ == "__main__":
    main()

"""What reaches the terminal and the log file: our lines once, and none of Lightning's tips."""

import logging
import os
import sys
import warnings

from lightning import Callback, LightningModule, Trainer

from seqlab.outputs.terminal import PrintableFormatter


def quieten(is_first_rank: bool) -> None:
    if not is_first_rank:
        logging.getLogger("seqlab").setLevel(logging.ERROR)
    logging.getLogger("lightning").handlers.clear()  # Hydra's handlers print each line already
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    # Rows are tokenised beforehand, so loading them needs no workers.
    warnings.filterwarnings("ignore", ".*does not have many workers")
    warnings.filterwarnings(
        "ignore", "You have overridden `(on_before_batch_transfer|transfer_batch)"
    )
    warnings.filterwarnings("ignore", "You're using the WeightAveraging callback with a model")
    # Scoring goes without the callbacks of training, and a resume drops one only when told to.
    warnings.filterwarnings("ignore", "Be aware that when using `ckpt_path`, callbacks used")
    warnings.filterwarnings("ignore", "You're resuming from a checkpoint that ended before")
    warnings.filterwarnings("ignore", "It is recommended to use `self.log.*sync_dist=True")
    warnings.filterwarnings("ignore", ".*is not supported by the model summary")
    warnings.filterwarnings("ignore", r".*isinstance\(treespec, LeafSpec\)")


class SpawnedLogs(Callback):
    """A rank that ddp_spawn starts has none of this process's handlers and filters."""

    def __init__(self) -> None:
        self.pid, self.level = os.getpid(), logging.getLogger("seqlab").getEffectiveLevel()
        files = (x for x in logging.root.handlers if isinstance(x, logging.FileHandler))
        self.files = {file.baseFilename: file.formatter for file in files}

    def setup(self, trainer: Trainer, task: LightningModule, stage: str) -> None:
        if os.getpid() == self.pid or logging.root.handlers:  # a forked rank has them
            return
        logging.root.addHandler(console := logging.StreamHandler(sys.stdout))
        console.setFormatter(PrintableFormatter())
        for name, formatter in self.files.items():
            logging.root.addHandler(file := logging.FileHandler(name, encoding="utf-8"))
            file.setFormatter(formatter)
        logging.getLogger("seqlab").setLevel(self.level)
        quieten(trainer.is_global_zero)

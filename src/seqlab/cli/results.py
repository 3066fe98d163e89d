"""Leave a job's results in its folder, and show them."""

import json
import logging
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from textwrap import shorten

import yaml
from lightning import Trainer
from rich.console import Console
from rich.table import Table

from seqlab.build import Config, build_trainer
from seqlab.files import write_text
from seqlab.training.callbacks import PredictionWriter

PREDICTIONS = "predictions.jsonl"


@contextmanager
def recording(config: Config) -> Iterator[Trainer]:
    """A Trainer whose config and predictions go to the run's folder, and whose loggers close."""
    _quieten_lightning()
    folder = Path(config["output_dir"])
    trainer = build_trainer(config, [PredictionWriter(str(folder / PREDICTIONS))])
    failed = True
    try:
        yield trainer
        failed = False
    finally:
        for logger in trainer.loggers:
            if close := getattr(logger, "close", None):
                close(failed)


def record_config(trainer: Trainer, config: Config) -> None:
    if trainer.is_global_zero:
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        write_text(Path(config["output_dir"]) / "config.yaml", text)
    for logger in trainer.loggers:
        logger.log_hyperparams(config)


def report(trainer: Trainer, config: Config, metrics: Mapping[str, float], tested: bool) -> None:
    if not trainer.is_global_zero:
        return
    folder = Path(config["output_dir"])
    finite = {name: x if math.isfinite(x) else None for name, x in metrics.items()}  # valid JSON
    write_text(folder / "metrics.json", json.dumps(finite, indent=2, ensure_ascii=False) + "\n")

    console = Console(markup=False, emoji=False, highlight=False)  # "[red]" in a text is text
    if tested:
        console.print(_examples(folder / PREDICTIONS))
    console.print(_scores(metrics))
    console.print(f"Results are in {folder}", soft_wrap=True)


def _examples(path: Path, count: int = 4) -> Table:
    columns = "text", "reference", "prediction"
    table = Table(*columns)
    with path.open(encoding="utf-8") as file:
        for record in map(json.loads, islice(file, count)):
            table.add_row(*(shorten(record[column], 160, placeholder=" …") for column in columns))
    return table


def _scores(metrics: Mapping[str, float]) -> Table:
    """One row for each metric, one column for each split."""
    splits, names = zip(*(key.split("/", 1) for key in metrics), strict=True)
    columns = list(dict.fromkeys(splits))
    table = Table("metric", *columns)
    for name in dict.fromkeys(names):
        values = (metrics.get(f"{split}/{name}") for split in columns)
        table.add_row(name, *("" if x is None else f"{x:.5g}" for x in values))
    return table


def _quieten_lightning() -> None:
    logging.getLogger("lightning").handlers.clear()  # Hydra's handlers print each line already
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)  # tips
    # Rows are tokenised beforehand, so loading them needs no workers.
    warnings.filterwarnings("ignore", ".*does not have many workers")
    warnings.filterwarnings("ignore", ".*is not supported by the model summary")
    warnings.filterwarnings("ignore", r".*isinstance\(treespec, LeafSpec\)")

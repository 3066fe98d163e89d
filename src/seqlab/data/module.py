"""The DataModule that every data set extends: splits in, batches out."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from datasets import Dataset
from lightning import LightningDataModule
from torch.utils.data import DataLoader

from seqlab.data.batching import Batches, LengthBatches, check_limits
from seqlab.data.cache import Cache
from seqlab.data.loaders import Loader, TrainingLoader
from seqlab.data.preprocess import Preprocessor
from seqlab.data.splits import Split
from seqlab.errors import InputError

log = logging.getLogger(__name__)


class TextDataModule(LightningDataModule):
    """A new data set implements `load`; columns, splitting, caching and batching come from here."""

    fewest_held_out = 1  # rows that a validation split needs, and that train must keep

    def __init__(
        self,
        text_column: str = "text",
        pair_column: str | None = None,
        label_column: str | None = None,
        target_column: str | None = None,
        label_names: list[str] | None = None,
        validation_fraction: float = 0.1,
        seed: int = 0,
        batch_size: int | None = 32,
        max_tokens: int | None = None,
        by_length: bool = True,
        num_workers: int = 0,
        cache_dir: str | None = None,
    ) -> None:
        super().__init__()
        check_limits(batch_size, max_tokens, by_length)
        if not 0 < validation_fraction < 1:
            raise InputError(
                f"validation_fraction lies between 0 and 1, not {validation_fraction}."
            )
        columns = {
            "text": text_column,
            "pair": pair_column,
            "label": label_column,
            "target": target_column,
        }
        self.columns = {field: column for field, column in columns.items() if column is not None}
        self.label_names = label_names
        self.validation_fraction, self.seed = validation_fraction, seed
        self.batch_size, self.max_tokens, self.by_length = batch_size, max_tokens, by_length
        self.num_workers = num_workers
        self.cache = Cache(cache_dir)
        self.start: tuple[int, int | None] = 0, 0  # where a resumed run takes up its batches
        self.test_split = "test"  # what `Trainer.test` scores

    def load(self) -> Mapping[str, Dataset]:
        """The raw splits, by name. Without `validation`, a seeded part of `train` stands in."""
        raise NotImplementedError

    def require(self, field: str | None) -> None:
        """Read the texts and this field, `label` or `target`, and no other."""
        if field is not None and field not in self.columns:
            raise InputError(
                f"This model learns from a {field} column, and the data names none: "
                f"choose another model= or data=, or set data.{field}_column."
            )
        if "pair" in self.columns and field != "label":
            raise InputError("Only a classifier reads pairs: set data.pair_column=null.")
        self.columns = {
            name: x for name, x in self.columns.items() if name in ("text", "pair", field)
        }
        if len({*self.columns.values()}) < len(self.columns) and field == "label":
            raise InputError(f"One column has two roles in {self.columns}: name another.")

    @cached_property
    def splits(self) -> dict[str, Split]:
        splits = {
            name: Split(name, rows, self.columns, self.label_names)
            for name, rows in self.load().items()
            if name in ("train", "validation", "test")
        }
        if "validation" not in splits and "train" in splits:
            parts = splits["train"].hold_out(
                self.validation_fraction, self.seed, self.fewest_held_out
            )
            splits["train"], splits["validation"] = parts
        return splits

    def split(self, name: str) -> Split:
        if name not in self.splits:
            raise InputError(
                f"The data has no {name} split, only {list(self.splits)}: "
                "add it, or choose another."
            )
        return self.splits[name]

    def fingerprints(self) -> dict[str, dict[str, Any]]:
        return {name: {"rows": len(x.rows), "sha256": x.digest} for name, x in self.splits.items()}

    def connect(
        self,
        preprocessor: Preprocessor,
        labels: Sequence[str],
        collate: Callable[[list[dict[str, Any]]], Any],
        order_seed: int = 0,
    ) -> None:
        """Take what the model's side decides: the tokens, the labels and the shape of a batch."""
        self.preprocessor, self.labels = preprocessor, labels
        self.collate, self.order_seed = collate, order_seed
        self._tokenised: dict[tuple[str, bool], Dataset] = {}

    def tokenised(self, name: str, keep_text: bool = True) -> Dataset:
        if (name, keep_text) not in self._tokenised:
            rows = self.cache.tokenised(self.split(name), self.preprocessor, self.labels, keep_text)
            self._tokenised[name, keep_text] = rows.with_format("numpy")
            for side, cut in _side_columns(rows, "cut").items():
                if cut.any():
                    message = "%d of the %d %ss in %s were cut to max_%s_length."
                    log.info(message, cut.sum(), len(cut), side, name, side)
        return self._tokenised[name, keep_text]

    def train_dataloader(self) -> DataLoader[Any]:
        rows = self.tokenised("train", keep_text=False)
        if self.trainer is None:
            return Loader(*self._deal(rows, seed=self.order_seed), self.collate, self.num_workers)
        dealt = self._deal(
            rows,
            # Ranks deal from one deck, even if each has drawn a seed of its own.
            seed=self.trainer.strategy.broadcast(self.order_seed),
            reshuffle=not self.trainer.overfit_batches,  # type: ignore[attr-defined]
            start=self.start,
            **self._seat(),
        )
        return TrainingLoader(self.trainer, *dealt, self.collate, self.num_workers)

    def val_dataloader(self) -> DataLoader[Any]:
        return self.eval_dataloader("validation")

    def test_dataloader(self) -> DataLoader[Any]:
        return self.eval_dataloader(self.test_split)

    def eval_dataloader(self, name: str) -> DataLoader[Any]:
        """This rank's part of a split, with its texts."""
        dealt = self._deal(self.tokenised(name), **self._seat())
        return Loader(*dealt, self.collate, self.num_workers)

    def _seat(self) -> dict[str, int]:
        if self.trainer is None:
            return {}
        return {"rank": self.trainer.global_rank, "world_size": self.trainer.world_size}

    def _deal(self, rows: Dataset, **order: Any) -> tuple[Any, Batches]:
        """What a loader indexes, and the batches of indices."""
        lengths = np.stack(list(_side_columns(rows, "length").values()), axis=1)
        limits = self.batch_size, self.max_tokens
        by_length = self.by_length or "seed" not in order  # scoring is always sorted
        return rows, LengthBatches(lengths, *limits, by_length=by_length, **order)


def _side_columns(rows: Dataset, suffix: str) -> dict[str, np.ndarray]:
    return {
        side: rows.data.column(f"{side}_{suffix}").to_numpy()
        for side in ("source", "target")
        if f"{side}_{suffix}" in rows.column_names
    }

"""The DataModule that every data set extends: splits in, batches out."""

import json
import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, cast

import numpy as np
from annotated_types import Le, MinLen
from datasets import Dataset
from lightning import LightningDataModule
from torch.utils.data import DataLoader

from seqlab.data.batching import Batches, LengthBatches, check_limits
from seqlab.data.cache import Cache
from seqlab.data.class_names import LabelNames, read_label_names
from seqlab.data.examples import RowEncoder
from seqlab.data.fields import STANDARD_FIELDS, Pair
from seqlab.data.flags import FlagReader
from seqlab.data.groups import GROUP, GroupName
from seqlab.data.loaders import Loader, TrainingLoader
from seqlab.data.preprocess import Preprocessor
from seqlab.data.schema import (
    Fields,
    beside_columns,
    choose_columns,
    class_field,
    lengths_among,
    needed_in,
    with_role,
)
from seqlab.data.splits import Split
from seqlab.data.unlabelled import ReferenceColumns
from seqlab.errors import InputError
from seqlab.ranges import NonNegativeInt, OpenShare, PositiveInt
from seqlab.readers.base import as_one_list
from seqlab.settings.migration import FORMAT_VERSION, reads_other_split_names
from seqlab.settings.paths import is_test
from seqlab.settings.rules import SPLITS
from seqlab.training import lightning_internals as internals

log = logging.getLogger(__name__)


class TextDataModule(LightningDataModule):
    """A new data set implements `load`; columns, splitting, caching and batching come from here."""

    serves_a_task = True  # so a run refuses it for a plain LightningModule
    fewest_held_out = 1  # rows that a validation split needs, and that train must keep
    unread_splits: Collection[str] = ()  # that `load` returns, and that the user has been told of
    format_version = FORMAT_VERSION  # an earlier one for a stored run, which keeps its splits
    loader_options: Mapping[str, bool] = {}  # the run's pin_memory and persistent_workers

    def __init__(
        self,
        text_column: str = "text",
        pair_column: str | None = None,
        label_column: str | list[str] | None = None,
        target_column: str | None = None,
        label_names: LabelNames = None,
        validation_fraction: OpenShare = 0.1,
        seed: NonNegativeInt = 0,
        batch_size: int | None = 32,
        max_tokens: int | None = None,
        by_length: bool = True,
        num_workers: Annotated[NonNegativeInt, Le(1024)] = 0,
        cache_dir: str | None = None,
        tests: Mapping[str, str | None] | None = None,
        train_rows: PositiveInt | None = None,
        num_folds: PositiveInt | None = None,
        fold: NonNegativeInt | None = None,
        check_labels: bool = True,
        label_separator: Annotated[str, MinLen(1)] | None = None,
        tokenise_workers: Annotated[PositiveInt, Le(1024)] | None = None,
        stratify: bool = True,
        label_flags: bool | None = None,
        **other_columns: str | list[str] | None,
    ) -> None:
        """A task's field NAME is read from the column that `NAME_column` names."""
        super().__init__()
        check_limits(batch_size, max_tokens, by_length)
        _check_folds(num_folds, fold)
        if unknown := [key for key in other_columns if not key.endswith("_column")]:
            raise InputError(f"{type(self).__name__} has no setting {unknown[0]}: remove it.")
        # With a column of flags for each class, `splits` joins them into one of this name.
        self._flag_columns, self._label_flags = None, label_flags
        if isinstance(label_column, list):
            self._flag_columns, label_column = label_column, f"[{','.join(label_column)}]"
        standard = text_column, pair_column, label_column, target_column
        columns = dict(zip(STANDARD_FIELDS, standard, strict=True))
        self._unset = [name for name, column in columns.items() if column is None]
        self._column_settings, self._column_parts = other_columns, dict[str, list[str]]()
        for key, column in other_columns.items():
            if isinstance(parts := column, list):  # their cells are joined into one list
                self._column_parts[column := f"[{','.join(parts)}]"] = parts
            columns[key.removesuffix("_column")] = cast(str | None, column)
        self.columns = {name: column for name, column in columns.items() if column is not None}
        self.fields: Fields = {x: STANDARD_FIELDS[x] for x in self.columns if x in STANDARD_FIELDS}
        self.learned: Mapping[str, Any] = {}  # by the fields, apart from the predicted classes
        self.label_names, self._label_codes = read_label_names(label_names)
        self._label_separator = label_separator
        self._kept_rows: dict[str, np.ndarray] = {}  # of the splits that have lost some
        # Private, since a subclass may well have a `fold` or `train_rows` of its own.
        self._tests, self._check_labels = named_tests(tests), check_labels
        self._train_rows, self._num_folds, self._fold = train_rows, num_folds, fold
        self._stratify = stratify
        self.validation_fraction, self.seed = validation_fraction, seed
        self.batch_size, self.max_tokens, self.by_length = batch_size, max_tokens, by_length
        self.num_workers = num_workers
        self.cache = Cache(cache_dir, tokenise_workers)
        self.start: tuple[int, int | None] = 0, 0  # the epoch and the batch at which to resume
        self.test_split = "test"  # what `Trainer.test` scores

    @classmethod
    def complete_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """Fill in settings that follow from others, before a run's config is stored."""
        return settings

    def load(self) -> Mapping[str, Dataset]:
        """The raw splits: train, validation, test, and further test sets as test_NAME.

        Without a validation split, a part of train is held out.
        """
        raise NotImplementedError

    def test_sources(self) -> Mapping[str, str]:
        """For each named test set, as test_news, the one of `load`'s splits that it is."""
        return self._tests

    def use_fields(self, fields: Fields) -> None:
        """Read the columns of these fields, which are the task's, and no others."""
        if GROUP in self.columns:  # a task's own field of that name keeps the setting for itself
            fields = {**fields, GROUP: fields.get(GROUP, GroupName())}
        beside = {name for field in fields.values() for name in field.beside}
        for name, column in self.columns.items():
            if column in self._column_parts and name in fields and not fields[name].nested:
                raise InputError(f"data.{name}_column takes one column, not {column}: name one.")
            if name not in fields and isinstance(STANDARD_FIELDS.get(name), Pair):
                raise InputError(
                    "Only a classifier, or another task with a Pair field, reads a second text: "
                    f"set data.{name}_column=null."
                )
            if name not in (*fields, *STANDARD_FIELDS, *beside):
                log.warning(
                    "data.%s_column=%s is not read: the task has no such field.", name, column
                )
        self.columns = choose_columns(fields, self.columns, self._unset)
        read = {name: fields[name] for name in self.columns}
        for name, column in self.columns.items():
            if fields[name].may_lack and column != name:  # a column that the user names must exist
                read[name] = replace(fields[name], may_lack=False)
        self.fields = read
        if self._label_separator and not any(field.listed for field in self.fields.values()):
            raise InputError(
                "data.label_separator divides a cell into several labels, and this task takes no "
                "list of them: remove it, or choose a task that does."
            )
        is_read = f"[{','.join(self._flag_columns or ())}]" in self.columns.values()
        if is_read and not self._takes_flags():
            raise InputError(
                f"This task takes its answers from one column, and not from {self._flag_columns}: "
                "name one, or choose a task that takes several labels for a text."
            )

    def _takes_flags(self) -> bool:
        return bool((name := class_field(self.fields)) and self.fields[name].takes_flags)

    def columns_of(self, split: str) -> dict[str, str]:
        """By field. A column that only training needs is not demanded of the other splits."""
        return {name: self.columns[name] for name in needed_in(self.fields, split)}

    @cached_property
    def splits(self) -> dict[str, Split]:
        loaded = self.load()
        sources = self._sources_among(loaded)
        if missing := [source for source in sources.values() if source not in loaded]:
            raise InputError(
                f"data.tests names the split {missing[0]!r}, and the data has only "
                f"{', '.join(loaded)}. With data=files, it names files."
            )
        tables = {name: self._completed(self._flattened(loaded[x])) for name, x in sources.items()}
        if self._takes_flags():
            column, names = self.columns[class_field(self.fields) or ""], self.label_names
            options = self._label_separator, self._label_flags
            reader = FlagReader(column, self._flag_columns, names, *options)
            tables, self.label_names = reader.read(tables)
        for name in self.read_if_present():
            if not any(self.columns[name] in rows.column_names for rows in tables.values()):
                log.info("The data has no %r column, so none is read.", self.columns[name])
                del self.columns[name]
                self.fields = {x: field for x, field in self.fields.items() if x != name}
        # Train comes first, since the others take over what `Field.for_split` decides there.
        first = {x: self._split(x, tables, self.fields) for x in tables if x == "train"}
        fields = first["train"].fields if first else self.fields
        splits = {name: first.get(name) or self._split(name, tables, fields) for name in tables}
        return splits | self._parts_of_train(splits) if "train" in splits else splits

    def _sources_among(self, loaded: Collection[str]) -> dict[str, str]:
        """For each split, its name in what `load` has returned."""
        sources = {name: name for name in loaded if name in SPLITS} | dict(self.test_sources())
        others = [name for name in loaded if name not in (*sources.values(), *self.unread_splits)]
        reads_others = reads_other_split_names(self.format_version)
        return with_other_names(sources, others) if reads_others else sources

    def read_if_present(self) -> list[str]:
        """The fields that the data may lack without an error, such as an optional target.

        A field is needed once its column is renamed, or if the model was trained with it.
        """
        optional = (x for x, field in with_role(self.fields, "reference").items() if field.optional)
        return [
            name for name in optional if self.columns[name] == name and name not in self.learned
        ]

    def _flattened(self, rows: Dataset) -> Dataset:
        """`flatten` makes a column translation.de of the field de within the column translation."""
        missing = {*self.columns.values(), *(self._flag_columns or ())} - set(rows.column_names)
        return rows.flatten() if any("." in column for column in missing) else rows

    def _completed(self, rows: Dataset) -> Dataset:
        """With the columns that are a list of others, and those that a field may lack."""
        for name, field in self.fields.items():
            column, present = self.columns[name], set(rows.column_names)
            parts = self._column_parts.get(column)
            if column not in present and parts and present.issuperset(parts):
                cells = zip(*(rows[part][:] for part in parts), strict=True)
                rows = rows.add_column(column, [*map(as_one_list, cells)])
            elif column not in present and field.whole_row:
                rows = rows.add_column(column, [json.dumps(row, default=str) for row in rows])
            elif column not in present and field.may_lack:
                rows = rows.add_column(column, [None] * len(rows))
        return rows

    def _split(self, name: str, tables: Mapping[str, Dataset], fields: Fields) -> Split:
        rows, train = tables[name], tables.get("train")
        beside = beside_columns(self.fields, self._column_settings).items()
        known = self._label_codes or self.label_names or ()
        answers = ReferenceColumns(name, rows, self.fields, self.columns_of(name), known)
        columns = answers.columns_to_read(train)
        if (kept := answers.rows_to_keep()) is not None:
            rows, self._kept_rows[name] = rows.select(kept, keep_in_memory=True), kept
        return Split(
            name,
            rows,
            columns,
            self.label_names,
            fields=fields,
            check_labels=self._check_labels,
            label_codes=self._label_codes,
            label_separator=self._label_separator,
            stratify=self._stratify,
            cached=self.cache.arrays,
            beside={x: column for x, column in beside if x != column or x in rows.column_names},
        ).with_own_fields()

    def _parts_of_train(self, splits: Mapping[str, Split]) -> dict[str, Split]:
        train, validation, least = splits["train"], splits.get("validation"), self.fewest_held_out
        if self._num_folds is not None and self._fold is not None:
            if validation is not None:
                log.warning("A fold of train takes the place of the data's validation split.")
            train, validation = train.fold(self._fold, self._num_folds, self.seed, least)
        elif validation is None:
            train, validation = train.hold_out(self.validation_fraction, self.seed, least)
        if self._train_rows is not None:
            train = train.subset(self._train_rows, self.seed)
        return {"train": train, "validation": validation}

    @property
    def test_splits(self) -> list[str]:
        return [name for name in self.splits if is_test(name)]

    def split(self, name: str) -> Split:
        if name not in self.splits:
            raise InputError(
                f"The data has no {name} split, only {list(self.splits)}: "
                "add it, or choose another."
            )
        return self.splits[name]

    def rows_in_file(self, split: str) -> Sequence[int] | None:
        """Each row's number in the user's file, if skipped rows make that differ from its index."""
        if self.split(split).whole:
            return None
        kept = self._kept_rows.get(split)
        return self.numbers_in_file(split) if kept is None else kept.tolist()

    def numbers_in_file(self, split: str) -> Sequence[int] | None:
        """The same for the rows that `load` returns."""
        return None

    def groups_of(self, split: str) -> np.ndarray | None:
        """Under data.group_column, the group of each row that is scored."""
        return self.split(split).groups

    def fingerprints(self) -> dict[str, dict[str, Any]]:
        found = {name: {"rows": len(x.rows), "sha256": x.digest} for name, x in self.splits.items()}
        if self._num_folds and "train" in found and (whole := self.split("train").whole):
            for name in "train", "validation":  # by which a report knows the folds of one data set
                found[name]["part_of"] = whole.digest
        return found

    def digests_before_splitting(self) -> dict[str, str]:
        """For a hold-out, a fold or a subset: the digest of the rows that it was drawn from."""
        return {name: x.whole.digest for name, x in self.splits.items() if x.whole}

    def connect(
        self,
        preprocessor: Preprocessor,
        labels: Sequence[str],
        collate: Callable[[list[dict[str, Any]]], Any],
        order_seed: int = 0,
        by_row: RowEncoder | None = None,
    ) -> None:
        """Receive the tokenizer, the label names and the task's function that makes a batch."""
        self.preprocessor, self.labels = preprocessor, labels
        self.collate, self.order_seed, self._by_row = collate, order_seed, by_row
        self._tokenised: dict[tuple[str, bool], Dataset] = {}

    def tokenised(self, name: str, keep_text: bool = True) -> Dataset:
        if (name, keep_text) not in self._tokenised:
            options = self.preprocessor, self.labels, keep_text, self.learned, self._by_row
            rows = self.cache.tokenised(self.split(name), *options)
            self._tokenised[name, keep_text] = rows.with_format("numpy")
        return self._tokenised[name, keep_text]

    def train_dataloader(self) -> DataLoader[Any]:
        rows = self.tokenised("train", keep_text=False)
        if self.trainer is None:
            batches = self.batches(rows, seed=self.order_seed)
            return Loader(*batches, self.collate, self.num_workers, **self._loader_kwargs())
        batches = self.batches(
            rows,
            # All ranks shuffle with rank 0's seed.
            seed=self.trainer.strategy.broadcast(self.order_seed),
            reshuffle=not internals.is_overfitting(self.trainer),
            start=self.start,
            **self._rank_kwargs(),
        )
        return TrainingLoader(
            self.trainer, *batches, self.collate, self.num_workers, **self._loader_kwargs()
        )

    def val_dataloader(self) -> DataLoader[Any]:
        return self.eval_dataloader("validation")

    def test_dataloader(self) -> DataLoader[Any]:
        return self.eval_dataloader(self.test_split)

    def eval_dataloader(self, name: str) -> DataLoader[Any]:
        """This rank's part of a split, with its texts."""
        batches = self.batches(self.tokenised(name), **self._rank_kwargs())
        return Loader(*batches, self.collate, self.num_workers, **self._loader_kwargs())

    def _loader_kwargs(self) -> dict[str, Any]:
        """Pinned memory serves only the copy to a GPU."""
        on_gpu = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        return {**self.loader_options, **({} if on_gpu else {"pin_memory": False})}

    def _rank_kwargs(self) -> dict[str, int]:
        if self.trainer is None:
            return {}
        return {"rank": self.trainer.global_rank, "world_size": self.trainer.world_size}

    def batches(self, rows: Dataset, **order: Any) -> tuple[Any, Batches]:
        """What a loader indexes, and the batches of indices. `order` has a seed for training."""
        names = lengths_among(self.fields, rows.column_names)
        lengths = [rows.data.column(name).to_numpy() for name in names]
        if not lengths:
            raise InputError("A task needs a Text field: add one to its fields.")
        limits = self.batch_size, self.max_tokens
        by_length = self.by_length or "seed" not in order  # scoring is always sorted
        return rows, LengthBatches(np.stack(lengths, axis=1), *limits, by_length=by_length, **order)


def with_other_names(sources: dict[str, str], others: Sequence[str]) -> dict[str, str]:
    """`sources` with the splits that are called `others`, none of which may be lost."""
    sources = dict(sources)
    for name in others:
        split = "validation" if name in ("val", "valid", "dev") else name
        is_known = split == "validation" or re.fullmatch(r"test_[\w-]+", split)
        if not is_known or split in sources:
            raise InputError(
                f"load() returns a split {name!r}, which nothing would read. Call it train, "
                f"validation, test or test_NAME, leave it out, or add +data.tests.NAME={name}."
            )
        sources[split] = name
    return sources


def named_tests(setting: Mapping[str, str | None] | None) -> dict[str, str]:
    """From `data.tests`, by the name of the split. A null takes a test set out."""
    for name in setting or {}:
        if not re.fullmatch(r"[\w-]+", str(name)):
            raise InputError(
                f"{name!r} cannot name a test set, since files are named after it: use letters, "
                "digits, - and _."
            )
    return {f"test_{name}": str(x) for name, x in (setting or {}).items() if x is not None}


def _check_folds(count: int | None, fold: int | None) -> None:
    if (count, fold) != (None, None) and (
        count is None or fold is None or count < 2 or fold >= count
    ):
        raise InputError(
            f"num_folds={count} and fold={fold} name no fold: there are at least 2, counted from "
            "0, as in -m data.num_folds=3 data.fold=0,1,2."
        )

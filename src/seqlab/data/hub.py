"""Data sets from the Hugging Face hub, or from a local copy."""

import glob
import json
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import datasets
from datasets import Dataset
from datasets.exceptions import DatasetGenerationError, DatasetNotFoundError
from pyarrow import ArrowInvalid, parquet

from seqlab.data.hub_splits import DataFiles, choose_splits, listed_files, split_files
from seqlab.data.module import TextDataModule
from seqlab.errors import InputError, brief
from seqlab.settings.rules import SPLITS


class HubData(TextDataModule):
    """The data set `name` on the hub or, with `path`, a folder of Parquet files named by split."""

    def __init__(
        self,
        name: str | None = None,
        subset: str | None = None,
        path: str | None = None,
        splits: Mapping[str, str | None] | None = None,
        revision: str | None = None,
        data_files: DataFiles = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if name is None and path is None:
            raise InputError("Name a data set with data.name=, or a local copy with data.path=.")
        if revision is not None and path is not None:
            raise InputError("data.revision= is a version on the hub: remove it, or data.path=.")
        self.name, self.subset, self.path = name, subset, path
        self._split_names = {split: x for split, x in (splits or {}).items() if x is not None}
        self._revision, self._data_files = revision, data_files

    def load(self) -> Mapping[str, Dataset]:
        if self.path is None:
            loaded = self._download()
            others = {name: x for name, x in loaded.items() if name not in SPLITS}  # for subclasses
            self.unread_splits = set(others)  # of which `choose_splits` tells
            return others | {split: loaded[x] for split, x in self._choose(loaded).items()}
        files = self._files(Path(self.path).expanduser())
        return {split: self._read_split(x, files[x]) for split, x in self._choose(files).items()}

    def _download(self) -> Mapping[str, Dataset]:
        given = {"revision": self._revision, "data_files": self._data_files}
        options = {key: value for key, value in given.items() if value}
        if self._revision:  # offline, `datasets` takes whichever revision it has cached last
            options["cache_dir"] = str(self.cache.folder / "revisions" / quote(self._revision, ""))
        load = partial(datasets.load_dataset, self.name, self.subset, **options)
        try:
            try:
                return load()
            except (ArrowInvalid, json.JSONDecodeError, OSError) as error:
                if isinstance(error, ConnectionError | DatasetNotFoundError):
                    raise
                # The tables in the cache of `datasets` are damaged. This builds them again.
                return load(download_mode=datasets.DownloadMode.REUSE_CACHE_IF_EXISTS)
        except Exception as error:  # the hub's clients share no base class for their failures
            raise InputError(
                f"Could not load {self.name} from the hub ({brief(error)}). Check the name and "
                "the network, or point data.path= at a local copy."
            ) from error

    def _choose(self, available: Collection[str]) -> dict[str, str]:
        """The data set's name for each split that is read."""
        return choose_splits(available, self._split_names, self._tests)

    def test_sources(self) -> Mapping[str, str]:
        return {split: split for split in self._tests}

    def _files(self, folder: Path) -> dict[str, list[Path]]:
        if self.subset and (folder / self.subset).is_dir():
            folder = folder / self.subset
        found = listed_files(folder, self._data_files) if self._data_files else split_files(folder)
        if not found:
            raise InputError(
                f"There are no splits in {folder}: point data.path= at a folder that holds "
                "train.parquet, test.parquet and so on, or name its subfolder in data.subset=."
            )
        return found

    def _read_split(self, split: str, paths: list[Path]) -> Dataset:
        try:
            filled = [path for path in paths if parquet.read_metadata(path).num_rows]
            if not filled:
                return Dataset.from_dict({})
            # `datasets` knows a file by its size and time, and would miss an edit that keeps both.
            names: list[Any] = [glob.escape(str(path.resolve())) for path in filled]
            seen_as = names, [path.stat().st_mtime for path in filled], datasets.__version__
            with self.cache.entry(self.cache.digest_of(filled), seen_as) as folder:
                return Dataset.from_parquet(names, cache_dir=str(folder))
        except (ArrowInvalid, DatasetGenerationError) as error:
            raise InputError(
                f"Could not read the {split} split in {paths[0].parent} "
                f"({brief(error.__cause__ or error)}): copy or write its files again."
            ) from error

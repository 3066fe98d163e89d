"""Data sets from the Hugging Face hub, or from a local copy."""

import glob
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import datasets
from datasets import Dataset
from datasets.exceptions import DatasetGenerationError, DatasetNotFoundError
from pyarrow import ArrowInvalid, parquet

from seqlab.data.module import TextDataModule
from seqlab.errors import InputError, brief

FILES = {"train": "train*.parquet", "validation": "val*.parquet", "test": "test*.parquet"}


class HubData(TextDataModule):
    """The data set `name` on the hub or, with `path`, a folder of Parquet files named by split."""

    def __init__(
        self,
        name: str | None = None,
        subset: str | None = None,
        path: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if name is None and path is None:
            raise InputError("Name a data set with data.name=, or a local copy with data.path=.")
        self.name, self.subset, self.path = name, subset, path

    def load(self) -> Mapping[str, Dataset]:
        return self._download() if self.path is None else self._read(Path(self.path).expanduser())

    def _download(self) -> Mapping[str, Dataset]:
        try:
            try:
                return datasets.load_dataset(self.name, self.subset)
            except (ArrowInvalid, json.JSONDecodeError, OSError) as error:
                if isinstance(error, ConnectionError | DatasetNotFoundError):
                    raise
                # The tables in the cache of `datasets` are damaged. This builds them again.
                mode = datasets.DownloadMode.REUSE_CACHE_IF_EXISTS
                return datasets.load_dataset(self.name, self.subset, download_mode=mode)
        except Exception as error:  # the hub's clients share no base class for their failures
            raise InputError(
                f"Could not load {self.name} from the hub ({brief(error)}). Check the name and "
                "the network, or point data.path= at a local copy."
            ) from error

    def _read(self, folder: Path) -> Mapping[str, Dataset]:
        if self.subset and (folder / self.subset).is_dir():
            folder = folder / self.subset
        found = {split: sorted(folder.glob(pattern)) for split, pattern in FILES.items()}
        for split in self._tests.values():
            if split not in FILES:  # test_hard.parquet is then no part of the test split
                own = sorted(folder.glob(f"{glob.escape(split)}[.-]*parquet"))
                found = {name: [x for x in paths if x not in own] for name, paths in found.items()}
                found[split] = own
        if not any(found.values()):
            raise InputError(
                f"There are no splits in {folder}: point data.path= at a folder that holds "
                "train.parquet, test.parquet and so on."
            )
        return {split: self._read_split(split, paths) for split, paths in found.items() if paths}

    def _read_split(self, split: str, paths: list[Path]) -> Dataset:
        try:
            filled = [path for path in paths if parquet.read_metadata(path).num_rows]
            if not filled:
                return Dataset.from_dict({})
            # `datasets` knows a file by its size and time, and would miss an edit that keeps both.
            names: list[Any] = [glob.escape(str(path.resolve())) for path in filled]
            seen_as = names, [path.stat().st_mtime for path in filled], datasets.__version__
            with self.cache.entry(_content_digest(filled), seen_as) as folder:
                return Dataset.from_parquet(names, cache_dir=str(folder))
        except (ArrowInvalid, DatasetGenerationError) as error:
            raise InputError(
                f"Could not read the {split} split in {paths[0].parent} "
                f"({brief(error.__cause__ or error)}): copy or write its files again."
            ) from error


def _content_digest(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]

"""Data sets from the Hugging Face hub, or from a local copy."""

import glob
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import datasets
from datasets import Dataset
from datasets.exceptions import DatasetGenerationError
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
            return datasets.load_dataset(self.name, self.subset)
        except Exception as error:  # the hub's clients share no base class for their failures
            raise InputError(
                f"Could not load {self.name} from the hub ({brief(error)}). Check the name and "
                "the network, or point data.path= at a local copy."
            ) from error

    def _read(self, folder: Path) -> Mapping[str, Dataset]:
        if self.subset and (folder / self.subset).is_dir():
            folder = folder / self.subset
        found = {split: sorted(folder.glob(pattern)) for split, pattern in FILES.items()}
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
            cache_dir = str(self.cache.folder / _content_digest(filled))
            names: list[Any] = [glob.escape(str(path.resolve())) for path in filled]
            return Dataset.from_parquet(names, cache_dir=cache_dir)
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

"""Data sets from the Hugging Face hub, or from a local copy."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import datasets
from datasets import Dataset
from datasets.exceptions import DatasetGenerationError

from seqlab.data.module import TextDataModule
from seqlab.errors import InputError


class HubData(TextDataModule):
    """The data set `name` on the hub or, with `path`, a folder of files named after its splits."""

    def __init__(
        self, name: str, subset: str | None = None, path: str | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.name, self.subset, self.path = name, subset, path

    def load(self) -> Mapping[str, Dataset]:
        return self._download() if self.path is None else self._read(Path(self.path).expanduser())

    def _download(self) -> Mapping[str, Dataset]:
        try:
            return datasets.load_dataset(self.name, self.subset)
        except Exception as error:  # the hub's clients share no base class for their failures
            raise InputError(
                f"Could not load {self.name} from the hub ({_brief(error)}). Check the name and "
                "the network, or point data.path= at a local copy."
            ) from error

    def _read(self, folder: Path) -> Mapping[str, Dataset]:
        if not folder.is_dir():
            raise InputError(
                f"There is no folder at {folder}: point data.path= at one that holds "
                "train.parquet, test.parquet and so on."
            )
        if self.subset and (folder / self.subset).is_dir():
            folder = folder / self.subset
        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # local files are no one else's business
        # `datasets` knows a file by its size and time, and would miss an edit that keeps both.
        cache_dir = self.cache.folder / _content_digest(folder)
        try:
            return datasets.load_dataset(str(folder.resolve()), cache_dir=str(cache_dir))
        except (DatasetGenerationError, FileNotFoundError, ValueError) as error:
            raise InputError(
                f"Could not read the data in {folder} ({_brief(error.__cause__ or error)}). "
                "It should hold a file with rows for each split, such as train.parquet."
            ) from error


def _content_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not any(p.startswith(".") for p in path.relative_to(folder).parts):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def _brief(error: BaseException) -> str:
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__

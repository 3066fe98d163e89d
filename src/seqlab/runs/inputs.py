"""Hash the files and models that a job's settings name, so that a sweep notices a change."""

import os
import re
from contextlib import suppress
from pathlib import Path

from seqlab.errors import InputError
from seqlab.interop.storage import fetch
from seqlab.readers.digest import content_digest
from seqlab.settings.compare import WRITERS, Settings, within
from seqlab.settings.paths import DATA_PATHS, NAMED_PATHS

MAY_BE_ON_THE_HUB = "init_from", "pretrained", "tokenizer.name"
# A file that a callback names is likely an output.
_LEFT_OUT = [*WRITERS, "tags"]
_DATA_FILES = [f"data.{key}" for key in (*DATA_PATHS, *NAMED_PATHS)]
_IN_A_MODELS_FOLDER = "config.json", "adapter_config.json", "tokenizer.json", "vocab.txt"


def input_digests(settings: Settings, knows_rows: bool = True) -> dict[str, str]:
    """By setting. A hub model is known by its revision, and data by its rows, if `knows_rows`."""
    digests = {}
    for key, value in settings.items():
        if within(key, *_LEFT_OUT) or (knows_rows and within(key, *_DATA_FILES)):
            continue
        names = [x for x in (value if isinstance(value, list) else [value]) if isinstance(x, str)]
        if files := [file for name in names if name for file in _files_at(name)]:
            digests[key] = content_digest(files)
        elif key in MAY_BE_ON_THE_HUB and names and _may_be_a_hub_name(names[0]):
            with suppress(InputError):  # which comes again, with its context, when it is loaded
                revision = settings.get(re.sub(r"\w+$", "revision", key))  # the setting beside it
                digests[key] = fetch(names[0], "config.json", revision=revision).name
    return digests


def _may_be_a_hub_name(name: str) -> bool:
    return not (name.endswith(".ckpt") or Path(name).expanduser().exists())


def _files_at(name: str) -> list[Path]:
    """The file `name`, or the files of a model's folder. Other folders are not hashed.

    They may be large, and may merely have the same name as a word in a setting.
    """
    with suppress(OSError, ValueError, RuntimeError):  # a text that cannot be a path
        path = Path(name).expanduser()
        if any((path / file).is_file() for file in _IN_A_MODELS_FOLDER):
            return sorted(filter(Path.is_file, path.iterdir()))
        if path.is_file() and os.access(path, os.R_OK):
            return [path]
    return []

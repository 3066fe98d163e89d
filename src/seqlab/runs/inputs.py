"""The files and models that a job's settings name. A sweep has to notice when one has changed.

A file or a model's folder gets a digest before the run starts. Any path is also recorded among the
files that the run has read, since compiled code, as in pyarrow or h5py, opens files unseen.
"""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from lightning import Callback, LightningModule, Trainer

from seqlab.errors import InputError
from seqlab.outputs.files import content_digest
from seqlab.runs.files_read import children, files_below, folders_above
from seqlab.runs.job import Job
from seqlab.runs.watching import MANY, Recorder, tell_recorder
from seqlab.settings.compare import Config, Settings, within
from seqlab.settings.instantiate import check_types
from seqlab.settings.rules import BUILT_WITH_THE_MODEL, NOT_INPUTS, NOT_WATCHED
from seqlab.weights.checkpoint import Checkpoint
from seqlab.weights.trust import read_trusted

log = logging.getLogger(__name__)

MOST_FILES = 2_000_000  # a folder with more is taken for a store of many data sets
_IN_A_MODELS_FOLDER = "config.json", "adapter_config.json", "tokenizer.json", "vocab.txt"


def named_checkpoint(given: Config, job: Job, *sections: str) -> Checkpoint | None:
    """For eval and predict. None if they were given pretrained= in its place.

    `sections` of its config will be built too, besides those that every model needs.
    """
    if bool(given["ckpt_path"]) == bool(given["pretrained"]):
        raise InputError(
            "Name one model: ckpt_path=.../checkpoints/best.ckpt, or pretrained= a hub name or a "
            "folder."
        )
    check_revision(given, given["pretrained"])
    if given["pretrained"]:
        return None
    return read_trusted(given["ckpt_path"], given, job, [*BUILT_WITH_THE_MODEL, *sections])


def names_a_checkpoint(name: str) -> bool:
    return name.endswith(".ckpt") or Path(name).expanduser().is_file()


def check_revision(config: Config, model: str | None) -> None:
    """`model` is the hub model, the folder or the checkpoint that the command reads, if any."""
    revision = config.get("revision")
    check_types({"revision": revision}, {"revision": str | None})
    if revision and (not model or names_a_checkpoint(model)):
        raise InputError("revision= is for a model on the hub, and none is named: remove it.")


def input_digests(settings: Settings) -> dict[str, str]:
    """For each setting that names a file or a model's folder."""
    digests = {}
    for key, value in settings.items():
        if within(key, *NOT_INPUTS):
            continue
        if files := [file for text in _texts_in(value) for file in _files_at(text)]:
            digests[key] = content_digest(files)
    return digests


def _texts_in(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str) and item and "\0" not in item]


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


def named_paths(settings: Settings, left_out: Sequence[str]) -> dict[str, str]:
    """The settings by the path that each may name. A DataModule may still have to create it."""
    return {
        os.path.abspath(os.path.expanduser(text)): key
        for key, value in settings.items()
        if not within(key, *NOT_WATCHED, *left_out)
        for text in _texts_in(value)
    }


def record_named(recorder: Recorder, settings: Settings) -> None:
    """Only the data's folders count whole: one that the model names is often an output."""
    data_section = "data" if "data._target_" in settings else "model"
    for path, key in recorder.named.items():
        is_relative = isinstance(text := settings[key], str) and not os.path.isabs(text)
        if os.path.isfile(path):
            recorder.add(path, is_relative)
        elif os.path.isdir(path) and within(key, data_section):
            _record_folder(recorder, path, is_relative)


def _record_folder(recorder: Recorder, folder: str, is_relative: bool) -> None:
    """Where possible, as an entry for each thing in it. Another data set may then join them."""
    if folder in recorder.busy or folder in recorder.known:
        return
    if next(islice(files_below(folder), MOST_FILES, None), None):
        log.info("%s is too large to check whole, so only what Python reads there counts.", folder)
        return
    is_unseen = not any(folder in folders_above(entry) for entry in recorder.known)
    if len(inside := children(folder)) >= MANY:
        recorder.add(folder, is_relative)
        return
    if is_unseen:  # compiled code may have listed it too
        recorder.listed(folder, is_relative)
    for child in inside:
        if child.is_dir() or child.is_file():
            recorder.add(child.path, is_relative)


class NamedPaths(Callback):
    """Records them as a stage starts, since `prepare_data` and `setup` may have to create them."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.is_global_zero and not trainer.sanity_checking:
            tell_recorder(lambda recorder: record_named(recorder, self.settings))

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.state.fn != "fit":
            self.on_train_start(trainer, module)

    def on_test_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.on_train_start(trainer, module)

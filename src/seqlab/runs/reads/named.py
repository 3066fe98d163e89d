"""Record the files and folders that settings name.

Compiled code, as in pyarrow, h5py or OpenCV, opens a file without Python's knowing.
"""

import logging
import os
from itertools import islice

from lightning import Callback, LightningModule, Trainer

from seqlab.runs.reads import hook
from seqlab.runs.reads.entries import children, files_below, folders_above
from seqlab.runs.reads.recorder import MANY, Recorder
from seqlab.settings.compare import WRITERS, Settings, within

log = logging.getLogger(__name__)

MOST_FILES = 2_000_000  # a folder with more is taken for a store of many data sets
# These name outputs, or what is known in another way: a checkpoint and its base by their digests.
_NOT_READ = *WRITERS, "output_dir", "tags", "ckpt_path", "pretrained", "base_path"
_NOT_READ_AGAIN = "init_from", "tokenizer", "trained"  # a checkpoint has what it needs of these


def named_paths(settings: Settings) -> dict[str, str]:
    """The settings by the path that each may name. A DataModule may still have to create it."""
    # A task's data is known by its rows, which may come from another place or format next time.
    known = ["data"] if "task._target_" in settings else []
    found = {}
    for key, value in settings.items():
        if not within(key, *_NOT_READ, *_NOT_READ_AGAIN, *known):
            for text in value if isinstance(value, list) else [value]:
                if isinstance(text, str) and text and "\0" not in text:
                    found[os.path.abspath(os.path.expanduser(text))] = key
    return found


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
            hook.tell_recorder(lambda recorder: record_named(recorder, self.settings))

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.state.fn != "fit":
            self.on_train_start(trainer, module)

    def on_test_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.on_train_start(trainer, module)

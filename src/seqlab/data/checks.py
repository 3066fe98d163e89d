"""Warn, before a run starts, of faults in the data that its scores would not reveal."""

import logging
from collections.abc import Sequence

import numpy as np

from seqlab.data.coverage import SAMPLE, check_inputs, check_targets
from seqlab.data.fields import Text
from seqlab.data.module import TextDataModule
from seqlab.data.preprocess import Preprocessor
from seqlab.data.splits import Split

log = logging.getLogger(__name__)

MOST_OVERLAP = 0.05  # public data sets have a little: 0.5% of IMDB's test reviews are in train


def check_data(data: TextDataModule, names: Sequence[str]) -> None:
    """For the splits that the run reads, once `data` has its tokenizer."""
    splits = [data.split(name) for name in names]
    _check_tokenizer(data.preprocessor, splits)
    for split in splits:
        if split.name != "train" and "train" in data.splits:
            _count_overlap(split, data.split("train"))
        if split.name == "train" and (count := split.scan.rows_with_several_targets):
            log.warning("%d rows of train have several targets. The loss takes the first.", count)


def _check_tokenizer(preprocessor: Preprocessor, splits: Sequence[Split]) -> None:
    """One warning for each field is enough."""
    warned = set()
    for split in splits:
        for name, values in split.sample(SAMPLE).items():
            if isinstance(field := split.fields[name], Text) and name not in warned:
                check = check_targets if field.is_written else check_inputs
                texts = [text for value in values for text in field.texts(value)]
                if not check(preprocessor, texts, f"the {split.name} split's {name}"):
                    warned.add(name)


def _count_overlap(split: Split, train: Split) -> None:
    if count := int(np.isin(split.scan.input_hashes, train.scan.input_hashes, kind="sort").sum()):
        total = len(split.rows)
        message = f"{count} of the {total} texts in {split.name} also occur in train"
        if count > MOST_OVERLAP * total:
            log.warning("%s, so its scores are too good: remove them from one split.", message)
        else:
            log.info("%s.", message)

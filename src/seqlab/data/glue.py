"""GLUE (Wang et al., 2019): the hub's data set, with each task's columns and splits."""

from typing import Any

from seqlab.data.hub import HubData
from seqlab.errors import InputError

TEXTS = {
    "cola": ("sentence", None),
    "sst2": ("sentence", None),
    "mrpc": ("sentence1", "sentence2"),
    "qqp": ("question1", "question2"),
    "stsb": ("sentence1", "sentence2"),
    "mnli": ("premise", "hypothesis"),
    "qnli": ("question", "sentence"),
    "rte": ("sentence1", "sentence2"),
    "wnli": ("sentence1", "sentence2"),
}
MNLI_SPLITS = {"validation": "validation_matched", "test": "test_matched"}


class Glue(HubData):
    @classmethod
    def complete_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        if (subset := settings.get("subset")) not in TEXTS:
            raise InputError(f"Set data.subset to one of {', '.join(TEXTS)}, and not to {subset}.")
        known: dict[str, Any] = dict(
            zip(["text_column", "pair_column"], TEXTS[subset], strict=True)
        )
        added = {key: value for key, value in known.items() if settings.get(key) is None}
        if subset == "mnli":
            given = {split: x for split, x in (settings.get("splits") or {}).items() if x}
            added["splits"] = {"train": None} | MNLI_SPLITS | given
        return settings | added

"""What --keep takes: the families of models, and the tasks that they serve."""

from collections.abc import Collection
from typing import NamedTuple

from seqlab.errors import InputError


class Family(NamedTuple):
    experiment: str  # its toy experiment
    copies: str  # the modules that a thin project copies


# The first that is kept gives a project its default model.
MODELS = {
    "lstm": Family("toy_seq2seq", "models/lstm nn/attention nn/pointer tasks/seq2seq"),
    "bow": Family("toy_bow", "models/bow tasks/classification"),
    "t5": Family("toy_t5", "models/t5 tasks/seq2seq"),
    "bert": Family("toy_bert", "models/bert tasks/pretraining tasks/classification"),
    "gpt": Family("toy_gpt", "models/gpt nn/blocks tasks/language_model"),
    "transformer": Family("toy_transformer", "models/transformer nn/blocks tasks/seq2seq"),
}
FAMILIES = MODELS | {
    "tagging": Family("toy_tagging", "models/lstm_tagger models/bert tasks/tagging"),
    "multilabel": Family("toy_multilabel", "models/bow models/bert tasks/multilabel"),
    "language_model": MODELS["gpt"],
}
# A full copy has a task, or the modern encoder, if it keeps one of these families.
COMES_WITH = {
    "tasks/classification": {"bow", "bert"},
    "tasks/language_model": {"gpt"},
    "tasks/multilabel": {"bow", "bert"},
    "tasks/pretraining": {"bert"},
    "tasks/regression": {"bow", "bert"},
    "tasks/seq2seq": {"lstm", "t5", "transformer"},
    "tasks/tagging": {"lstm", "bert"},
    "models/modern": {"bert"},
} | {f"models/{name}": {name} for name in MODELS}


def check_kept(kept: Collection[str]) -> None:
    if not kept or not {*kept} <= {*FAMILIES}:
        raise InputError(f"--keep takes some of {','.join(FAMILIES)}, not {','.join(kept)!r}.")

"""What --keep takes: the families of models, and the tasks that they serve."""

from collections.abc import Collection
from typing import NamedTuple

from seqlab.errors import InputError


class Family(NamedTuple):
    experiment: str  # its toy experiment
    copies: str  # the modules that a thin project copies
    extra: str = ""  # of seqlab, that it needs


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
    "chat": Family("toy_chat", MODELS["gpt"].copies, "[hf]"),
    "preference": Family("toy_preference", "models/gpt nn/blocks tasks/preference", "[hf]"),
    "multiple_choice": Family("toy_multiple_choice", "models/gpt nn/blocks tasks/multiple_choice"),
    "reward": Family("toy_reward", "models/gpt nn/blocks tasks/reward"),
    "question_answering": Family(
        "toy_question_answering", "models/hf_spans tasks/question_answering", "[hf]"
    ),
    "retrieval": Family("toy_retrieval", "tasks/retrieval", "[hf]"),
    "lora": Family("toy_lora", f"{MODELS['bow'].copies} nn/lora", "[hf]"),
}
# A full copy has a task, or the modern encoder, if it keeps one of these families.
COMES_WITH = {
    "tasks/classification": {"bow", "bert"},
    "tasks/language_model": {"gpt"},
    "tasks/multilabel": {"bow", "bert"},
    "tasks/multiple_choice": {"gpt"},
    "tasks/preference": {"gpt"},
    "tasks/pretraining": {"bert"},
    "tasks/question_answering": {"bert"},
    "tasks/regression": {"bow", "bert"},
    "tasks/retrieval": {"bert"},
    "tasks/reward": {"gpt"},
    "tasks/seq2seq": {"lstm", "t5", "transformer"},
    "tasks/tagging": {"lstm", "bert"},
    "models/modern": {"bert"},
} | {f"models/{name}": {name} for name in MODELS}


def models_for(kept: Collection[str]) -> set[str]:
    """The families of models that a full copy needs for these."""
    needs = COMES_WITH | {"tasks/chat": {"gpt"}, "tasks/lora": {"bow"}}
    return {model for name in kept for model in needs.get(f"tasks/{name}", {name})}


def check_kept(kept: Collection[str]) -> None:
    if not kept or not {*kept} <= {*FAMILIES}:
        raise InputError(f"--keep takes some of {','.join(FAMILIES)}, not {','.join(kept)!r}.")

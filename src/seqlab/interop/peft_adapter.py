"""A folder with an adapter of peft, which is read as its base with the adapter merged in."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from seqlab.errors import InputError, brief
from seqlab.interop.defaults import SPANS, has_head, is_causal
from seqlab.interop.storage import fetch, fetch_weights, read_json, weight_files

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
# For each of peft's task types, the class that loads the base.
AUTO_CLASSES = {
    "CAUSAL_LM": "AutoModelForCausalLM",
    "SEQ_2_SEQ_LM": "AutoModelForSeq2SeqLM",
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "TOKEN_CLS": "AutoModelForTokenClassification",
    "QUESTION_ANS": "AutoModelForQuestionAnswering",
    "FEATURE_EXTRACTION": "AutoModel",
}
HEADS = ".classifier.weight", ".classifier.out_proj.weight", ".score.weight"


def is_adapter(name: str, revision: str | None) -> bool:
    folder = fetch(name, "config.json", CONFIG, revision=revision)
    return (folder / CONFIG).is_file() and not (folder / "config.json").is_file()


def files_of_weights(name: str, revision: str | None) -> list[Path]:
    """Of a model, or of an adapter and then its base."""
    if not is_adapter(name, revision):
        folder = fetch_weights(name, "model*.safetensors*", revision=revision)
        return [folder / file for file in weight_files(folder)]
    own = fetch(name, CONFIG, WEIGHTS, revision=revision)
    base = _base_of(own, "model*.safetensors*")
    return [own / CONFIG, own / WEIGHTS, *(base / file for file in weight_files(base))]


def task_type_of(config: Mapping[str, Any]) -> str | None:
    """For a config.json. None for a head that peft has no type for."""
    endings = {
        "ForConditionalGeneration": "SEQ_2_SEQ_LM",
        "MTModel": "SEQ_2_SEQ_LM",
        "ForSequenceClassification": "SEQ_CLS",
        "ForTokenClassification": "TOKEN_CLS",
        SPANS: "QUESTION_ANS",
        "Model": "FEATURE_EXTRACTION",
    }
    fitting = (task_type for ending, task_type in endings.items() if has_head(config, ending))
    return "CAUSAL_LM" if is_causal(config) else next(fitting, None)


@contextmanager
def as_whole_model(name: str, revision: str | None, *patterns: str) -> Iterator[Path]:
    """A temporary folder with the merged model.

    Other files that match `patterns`, such as the tokenizer, are the adapter's or else the base's.
    """
    if not (find_spec("peft") and find_spec("transformers")):
        raise InputError("it is an adapter, which needs peft: install seqlab's hf extra.")
    own = fetch(name, CONFIG, WEIGHTS, *patterns, revision=revision)
    base = _base_of(own, "config.json", *patterns)
    with TemporaryDirectory() as temporary:
        model = _merged(own, base)
        model.save_pretrained(folder := Path(temporary))
        (folder / "generation_config.json").unlink(missing_ok=True)
        for source in base, own:
            for path in (path for pattern in patterns for path in source.glob(pattern)):
                if not path.match("model*.safetensors*") and path != source / "config.json":
                    (copy := folder / path.relative_to(source)).parent.mkdir(exist_ok=True)
                    shutil.copyfile(path, copy)
        del model
        yield folder


def _base_of(adapter: Path, *patterns: str) -> Path:
    settings = read_json(adapter / CONFIG)
    name = str(settings.get("base_model_name_or_path"))
    try:
        return fetch_weights(name, *patterns, revision=settings.get("revision"))
    except InputError as error:
        raise InputError(f"it is an adapter of {name}, as {CONFIG} says, and {error}") from error


def _merged(adapter: Path, base: Path) -> Any:
    import peft
    import transformers
    from safetensors.torch import load_file

    options: dict[str, Any] = {"dtype": torch.float32, "weights_only": True}
    try:
        tensors = load_file(adapter / WEIGHTS)
        task_type = read_json(adapter / CONFIG).get("task_type")
        kind = AUTO_CLASSES.get(task_type) or read_json(base / "config.json")["architectures"][0]
        if sizes := [len(x) for name, x in tensors.items() if name.endswith(HEADS)]:
            options["num_labels"] = sizes[0]
        model = getattr(transformers, kind).from_pretrained(
            base, trust_remote_code=False, **options
        )
        adapted = peft.PeftModel.from_pretrained(model, adapter, torch_device="cpu")
        wanted = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False).keys()
        # peft only warns of a missing or an unused tensor, and would give other outputs.
        unused = {name for name in tensors.keys() - wanted if ".lora_" in name}
        if unmatched := sorted((wanted - tensors.keys()) | unused):
            raise ValueError(f"only one of the two has {unmatched[0]}")
        return adapted.merge_and_unload()
    except Exception as error:  # the failures of peft and transformers share no base class
        raise InputError(
            f"peft cannot merge the adapter into its base ({brief(error)})."
        ) from error

"""Upgrade what an earlier release has stored, as it is read. Other modules ask this one."""

import json
import re
from copy import deepcopy
from typing import Any

from seqlab.errors import InputError
from seqlab.settings.compare import Config, Settings, flatten, left_open, map_values, override_key

# The package's version. Raise it with the first change after a release: a stored run goes on under
# other code of ours only if that code belongs to another release.
RELEASE = "0.4.0"
FORMAT_VERSION = 4  # of a checkpoint, of status.json and of a study's plan.json
# The releases that did not record their version, by the format that each wrote.
EARLIER_RELEASES = {1: "0.1.0", 2: "0.2.0", 3: "0.3.0"}

# The settings that each format has added, with the values under which a run is what it was. They
# are listed under an older setting of the same YAML file, by which a stored run is known to use it.
ADDED: dict[int, dict[str, Settings]] = {
    2: {
        "monitor": dict.fromkeys(["freeze", "revision", "tf32", "padded"])
        | {"pin_memory": False, "persistent_workers": False},
        "data.text_column": dict.fromkeys(["tests", "train_rows", "num_folds", "fold"])
        | {"label_separator": None, "tokenise_workers": None, "check_labels": True},
        "data.train_target": {"test_targets": None, "extra_cells": None},
        "data.subset": {"revision": None, "data_files": None}
        | {"splits": {"train": None, "validation": None, "test": None}},
        "model.variant": {"copy": False, "coverage": False},
        "task.label_smoothing": {"metrics": None},
        "task.loss_per": {"coverage_weight": 0.0},
        "task.mask_rate": {"metrics": None, "initial_mask_rate": None}
        | {"whole_words": False, "bag_weight": 0.0},
        "optimizer.scale_with_lr": {"groups": None, "layer_decay": None},
        "search.num_beams": {"max_new_tokens": None, "repetition_penalty": 1.0, "do_sample": False}
        | {"temperature": 1.0, "top_k": 50, "top_p": 1.0},
        "callbacks.best_checkpoint.dirpath": {"weights_only": False},
    },
    3: {
        "monitor": {"special_tokens_in_text": False, "base_path": None},
        "data.text_column": {"stratify": False, "label_flags": None}
        | {"messages_column": None, "choices_column": None, "group_column": None},
        "search.num_beams": {"eos_token_id": None},
    },
    4: {
        "monitor": {"chat_template_kwargs": None, "max_tokens_seen": None}
        | {"gradient_checkpointing": False},
        "search.num_beams": {"stop": None},
    },
}

# The modules and classes that format 3 has moved into their family's folder.
MOVED = {
    "data.documents": "tasks.language_model.documents",
    "data.pretraining": "tasks.pretraining.data",
    "data.synthetic.MixedTopics": "tasks.multilabel.toy.MixedTopics",
    "data.synthetic.Ratings": "tasks.regression.toy.Ratings",
    "data.synthetic.ReversedDigits": "tasks.seq2seq.toy.ReversedDigits",
    "data.synthetic.Stories": "tasks.toy.Stories",
    "data.synthetic.Topics": "tasks.classification.toy.Topics",
    "data.synthetic.Travels": "tasks.tagging.toy.Travels",
    "predictors.continuer": "tasks.language_model.continuer",
    "predictors.mask_filler": "tasks.pretraining.mask_filler",
    "tasks.masking": "tasks.pretraining.masking",
    "tasks.regression_metrics": "tasks.regression.metrics",
    "tasks.tagging_spans": "tasks.tagging.spans",
}


def with_moved_names(text: str) -> str:
    names = "|".join(map(re.escape, MOVED))
    return re.sub(rf"(?<=\bseqlab\.)({names})\b", lambda found: MOVED[found[0]], text)


def with_moved_targets(config: Config) -> Config:
    """For a config, or for settings under dotted keys."""

    def moved(where: str, key: str, value: Any) -> Any:
        is_target = isinstance(value, str) and key.endswith("_target_")
        return with_moved_names(value) if is_target else value

    return dict(map_values(config, moved))


def with_added_settings(config: Config, version: int) -> Config:
    """A config of that format, with each later setting at the value that changes nothing."""
    config = deepcopy(config)
    for key, value in _added_since(version, flatten(config)).items():
        *sections, setting = key.split(".")
        node = config
        for section in sections:
            node = node.setdefault(section, {})
        node[setting] = value
    return config


def upgrade_checkpoint(entry: dict[str, Any], name: object, ranks: int = 1) -> dict[str, Any]:
    """For what the checkpoint `name` holds under its `seqlab` key. `ranks` processes wrote it."""
    entry = deepcopy(entry)
    version = _checked(entry.pop("format_version"), name)
    entry["config"] = with_added_settings(with_moved_targets(entry["config"]), version)
    if "code" in entry.get("run", {}):
        entry["run"]["code"] = upgrade_code(entry["run"]["code"], version)
    if version < 3:
        _from_format_2(entry)
    if version < 4:
        _from_format_3(entry, ranks)
    return entry


def _from_format_2(entry: dict[str, Any]) -> None:
    """The model goes on reading its texts and its labels as it was trained to."""
    config = entry["config"]
    has_special = any(x["special"] for x in json.loads(entry["tokenizer"])["added_tokens"])
    read_documents = "PretrainingData" in str(config["task"].get("data_module"))  # as text
    config["special_tokens_in_text"] = has_special and not read_documents
    if "MultiLabel" in config["task"]["_target_"]:
        config["data"]["label_flags"] = False
    if entry.get("task_inputs") is None:
        entry["task_inputs"] = ["text", "pair"] if config["data"].get("pair_column") else ["text"]


def _from_format_3(entry: dict[str, Any], ranks: int) -> None:
    """A task keeps its splits, and a plain module's `setup` draws the random numbers that it drew.

    DDP seeded the generators again before `setup`. One process went on from where building the
    module had left them, which a `setup_seed` of None stands for.
    """
    config = entry["config"]
    if config.get("task"):
        if entry.get("run"):
            entry["run"]["data_format"] = 3
        _keep_the_tokens_of_format_3(config, entry.get("hub_files", {}))
    else:
        was_ddp = ranks > 1 or "ddp" in str(config["trainer"]["strategy"]).lower()
        entry["run"]["setup_seed"] = config["seed"] if was_ddp else None


def _keep_the_tokens_of_format_3(config: Config, files: dict[str, Any]) -> None:
    """The model goes on reading and ranking its texts as it was trained to."""
    task, tokenizer = config["task"], files.get("tokenizer_config.json", {})
    may_chat = config["data"].get("messages_column") or "chat" in task
    if may_chat and not (files.get("chat_template.jinja") or tokenizer.get("chat_template")):
        config["chat_template_kwargs"] = {"start_token": ""}
    if task["_target_"] == "seqlab.tasks.multiple_choice.MultipleChoice":
        # Only {text} was a placeholder, so {passage} becomes {{passage}} and stays text.
        template = task.get("template", "Question: {text}\nAnswer:")
        task["template"] = re.sub(r"\{(?!text\})\w[\w .-]*\}", r"{\g<0>}", template)
    if "passage_prefix" in task and (own := files.get("config_sentence_transformers.json")):
        own["similarity_fn_name"] = "cosine"
        (own.get("prompts") or {}).pop("corpus", None)


def upgrade_code(code: dict[str, dict[str, str]], version: int) -> dict[str, dict[str, str]]:
    """The digests that a run of that format has recorded, with the release that they are from."""
    if not code or version not in EARLIER_RELEASES:
        return code
    return {"seqlab": {"digest": EARLIER_RELEASES[version]}} | code


def upgrade_status(status: dict[str, Any], name: object) -> dict[str, Any]:
    """For the content of the status.json `name`. It keeps the version that it was started under."""
    version = _checked(status.get("format_version", 2 if "inputs" in status else 1), name)
    settings = with_moved_targets(status["settings"])
    settings |= _added_since(version, settings)
    # Before format 4, only the command shows which settings follow the seed.
    typed = [override_key(x) for x in status.get("overrides", []) if "${seed}" in x]
    return {"follow_seed": typed} | status | {"settings": settings, "format_version": version}


def version_of_study(plan: dict[str, Any], name: object) -> int:
    """From the content of the plan.json `name`. Format 3 had the first studies."""
    return _checked(plan.get("format_version", 3), name)


def earlier_data_defaults(version: int) -> Config:
    """Those of today's defaults under which a run of that format would get other rows."""
    return {"stratify": False} if version < 3 else {}


def balances_choices(version: int) -> bool:
    """Before format 4, a study's search could repeat a choice before it had tried each."""
    return version >= 4


def reads_other_split_names(version: int) -> bool:
    """Before format 4, a split that `load` returned as dev or test_news was left out."""
    return version >= 4


def ranks_whole_splits(version: int) -> bool:
    """Before format 4, a ranking had no named negatives, and judged each row alone."""
    return version >= 4


def records_sources(version: int) -> bool:
    """Whether a run of that format recorded the files that it read, and what it split."""
    return version >= 4


def without_upgraded(config: Config) -> Config:
    """Leaves these settings to the checkpoint, since an upgrade sets them by itself.

    Otherwise the first command, given again with today's defaults, could not resume its run.
    """
    if "label_flags" in (config.get("data") or {}):
        config = config | {"data": left_open(config["data"], "label_flags")}
    if not config.get("chat_template_kwargs"):
        config = left_open(config, "chat_template_kwargs")
    return left_open(config, "special_tokens_in_text")


def _added_since(version: int, settings: Settings) -> Settings:
    added: Settings = {}
    for later in range(version + 1, FORMAT_VERSION + 1):
        for older, values in ADDED[later].items():
            if older in settings:
                added |= flatten(values, older.removesuffix(older.rpartition(".")[2]))
    return {key: value for key, value in added.items() if key not in settings}


def _checked(version: Any, name: object) -> int:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{name} has format version {version}, and this code reads up to {FORMAT_VERSION}: "
            "upgrade seqlab."
        )
    return int(version)

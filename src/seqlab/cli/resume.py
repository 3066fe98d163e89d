"""For `seqlab-train ckpt_path=`: have Hydra lay the overrides on the checkpoint's own config."""

import logging
import re
from pathlib import Path
from typing import Any, NamedTuple

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import OmegaConf

from seqlab.cli.config_folders import users_first
from seqlab.errors import InputError
from seqlab.settings.compare import FOLDER, WRITERS, flatten, map_texts, portable

log = logging.getLogger(__name__)

NAME = "resumed"
LINK = re.compile(r"\$\{([\w.]+)\}")


class Resumption(NamedTuple):
    arguments: list[str]  # for Hydra, with the config `NAME`
    choices: list[str]


def choices_in(overrides: list[str], folders: list[Path]) -> list[str]:
    """The overrides that pick a file from a group, other than one that only sets up a sweep."""
    groups = {path.name for folder in folders for path in folder.glob("*/")}
    groups -= {"hydra", "hparams_search"}
    return [x for x in overrides if re.split("[=@]", x.lstrip("+~"))[0] in groups]


def links_in(raw: dict[str, Any]) -> dict[str, str]:
    """The settings of an unresolved config that are another's value, as `${monitor}` is."""
    found = {key: LINK.fullmatch(x) for key, x in flatten(raw).items() if isinstance(x, str)}
    return {key: match[1] for key, match in found.items() if match}


def prepare(
    arguments: list[str], folders: list[Path], project: str | None = None
) -> Resumption | None:
    typed = [x for x in arguments if x.lstrip("+").startswith("ckpt_path=")]
    if not typed:
        return None
    override = OverridesParser.create().parse_overrides(typed)[-1]
    if override.value() is None:
        return None
    picked = choices_in(arguments, folders)
    if override.is_sweep_override() or any("," in x and "[" not in x for x in picked):
        raise InputError(
            "A sweep from a checkpoint varies single settings, not ckpt_path= or a group: "
            "run one sweep for each."
        )
    # Imported late, because they import torch, which --help can do without.
    from seqlab.weights.checkpoint import read_checkpoint
    from seqlab.weights.copies import in_project

    path = OmegaConf.create({"path": override.value()}).path
    stored = in_project(read_checkpoint(str(path)), project).blueprint
    config = _as_template(stored.config, stored.run.get("links", {}))
    choices = [x for x in stored.run.get("choices", []) if _exists(x, folders)]
    if picked:
        before, after = (_composed(x, folders) for x in (choices, choices + picked))
        _carry_over(before, after, config)
        if before == after:
            log.warning(
                "The checkpoint was trained with %s, so its settings stand.", " ".join(picked)
            )

    config |= {"output_dir": "${hydra:runtime.output_dir}", "trust_checkpoint": False}
    config["defaults"] = ["_self_", {"hydra": "default"}, {"hparams_search": None}]
    config["hydra"] = {"job": {"name": "train"}}
    ConfigStore.instance().store(NAME, config)
    # What the first command added with a + is there by now.
    rest = [re.sub(r"^\+(?=\w[\w.]*=)", "++", x) for x in arguments if x not in picked]
    return Resumption(rest, choices + picked)


def _as_template(stored: dict[str, Any], links: dict[str, str]) -> dict[str, Any]:
    """All stored text stays text: a "${oc.env:...}" in it must not read the environment."""
    config: dict[str, Any] = map_texts(portable(stored), _escaped)
    for key in filter(config.__contains__, WRITERS):
        config[key] = map_texts(
            config[key], lambda x: re.sub(rf"^\\(?={re.escape(FOLDER)})", "", x)
        )
    # A link must not let a value past the checks: what the user types, or the name of a class.
    flat = {
        key: x for key, x in flatten(stored).items() if key != "ckpt_path" and "_target_" not in key
    }
    for key, source in links.items():
        if LINK.fullmatch(f"${{{source}}}") and key in flat and flat.get(source, ...) == flat[key]:
            *parents, name = key.split(".")
            node = config
            for parent in parents:
                node = node.get(parent, {})
            node[name] = f"${{{source}}}"
    return config


def _escaped(text: str) -> str:
    return re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + "\\${", text)


def _exists(choice: str, folders: list[Path]) -> bool:
    match = re.fullmatch(r"\+?(\w+)=([\w-]+)", choice)
    return match is not None and any((x / match[1] / f"{match[2]}.yaml").exists() for x in folders)


def search_path(folders: list[Path]) -> str:
    """The override that does, for `compose`, what --config-dir does for a command."""
    quoted = (QuotedString(f"file://{x}", Quote.single).with_quotes() for x in folders[1:])
    return f"hydra.searchpath=[{','.join(quoted)}]"


def _composed(choices: list[str], folders: list[Path]) -> Any:
    latest = {choice.lstrip("+~").partition("=")[0]: choice for choice in choices}
    with users_first(folders), initialize_config_dir(str(folders[0]), version_base="1.3"):
        return OmegaConf.to_container(compose("train", [*latest.values(), search_path(folders)]))


def _carry_over(before: dict[str, Any], after: dict[str, Any], config: dict[str, Any]) -> None:
    """Change what another choice changes, and keep the settings that it leaves alone."""
    for key in before | after:
        if key not in after:
            config.pop(key, None)
        elif all(isinstance(x.get(key), dict) for x in (before, after, config)):
            _carry_over(before[key], after[key], config[key])
        elif key not in before or before[key] != after[key]:
            config[key] = after[key]

"""For `seqlab-train ckpt_path=`: have Hydra lay the overrides on the checkpoint's own config."""

import logging
import re
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf

from seqlab.cli.composing.config_folders import (
    LINK,
    choices_in,
    composed,
)
from seqlab.errors import InputError
from seqlab.runs.job import Job
from seqlab.settings.compare import (
    FOLDER,
    Config,
    left_open,
    map_texts,
    merge,
    override_key,
    portable,
)
from seqlab.settings.rules import WRITERS
from seqlab.weights.own_files import OwnFiles

log = logging.getLogger(__name__)

NAME = "resumed"


class Resumption(NamedTuple):
    arguments: list[str]  # for Hydra, with the config `NAME`
    choices: list[str]
    checkpoint: Any  # as `read_trusted` returns it


def prepare(
    arguments: list[str], folders: list[Path], project: str | None = None
) -> Resumption | None:
    override = _last_override("ckpt_path", arguments)
    if override is None or override.value() is None:
        return None
    picked = choices_in(arguments, folders)
    if override.is_sweep_override() or any("," in x and "[" not in x for x in picked):
        raise InputError(
            "A sweep from a checkpoint varies single settings, not ckpt_path= or a group: "
            "run one sweep for each."
        )
    from seqlab.weights.trust import read_trusted  # imports torch, which --help can do without

    path = OmegaConf.create({"path": override.value()}).path
    trust = _last_override("trust_checkpoint", arguments)
    given = {"trust_checkpoint": trust and trust.value()}
    job = Job(overrides=arguments, config_folders=folders, project=project)
    checkpoint = read_trusted(str(path), given, job, sections=None)
    stored = checkpoint.blueprint
    rest, choices = store_template(stored, Path(str(path)), arguments, folders)
    return Resumption(rest, choices, checkpoint)


def store_template(
    stored: Any, path: Path, arguments: list[str], folders: list[Path]
) -> tuple[list[str], list[str]]:
    """Make the config of the checked blueprint `stored`, from the file `path`, Hydra's `NAME`.

    Returns the arguments for Hydra to lay over it, and all the groups that have been chosen.
    """
    config = _as_template(stored.config, stored.run.get("links", {}))
    own_configs = OwnFiles(folders, path).configs(arguments)
    choices = [x for x in stored.run.get("choices", []) if _is_among(x, own_configs)]
    if picked := choices_in(arguments, folders):
        before, after = (_composed(x, folders) for x in (choices, choices + picked))
        config = merge(config, _set_by_choice(before, after, config), whole=True)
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
    return rest, choices + picked


def _last_override(key: str, arguments: list[str]) -> Override | None:
    typed = [x for x in arguments if x.lstrip("+").startswith(f"{key}=")]
    return OverridesParser.create().parse_overrides(typed)[-1] if typed else None


def _as_template(stored: dict[str, Any], links: dict[str, str]) -> dict[str, Any]:
    """All stored text stays text: a "${oc.env:...}" in it must not read the environment."""
    config: dict[str, Any] = map_texts(portable(stored), _escaped)
    for key in filter(config.__contains__, WRITERS):
        config[key] = map_texts(
            config[key], lambda x: re.sub(rf"^\\(?={re.escape(FOLDER)})", "", x)
        )
    # A link must not change what was checked: a class's name, or a path in the run's folder.
    checked = portable(stored) | {"output_dir": stored["output_dir"], "ckpt_path": ...}
    for key, source in links.items():
        value = _value_at(checked, key)
        is_fixed = value is ... or "_target_" in key or FOLDER in str(value)
        if (
            LINK.fullmatch(f"${{{source}}}")
            and not is_fixed
            and _value_at(checked, source) == value
        ):
            parent, _, name = key.rpartition(".")
            if isinstance(node := _value_at(config, parent) if parent else config, dict):
                node[name] = f"${{{source}}}"
    return config


def _value_at(node: Any, key: str) -> Any:
    """`...` if there is none."""
    for name in key.split("."):
        node = node.get(name, ...) if isinstance(node, dict) else ...
    return node


def _escaped(text: str) -> str:
    return re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + "\\${", text)


def _is_among(choice: str, configs: list[Path]) -> bool:
    match = re.fullmatch(r"\+?(\w+)=([\w-]+)", choice)
    return match is not None and any((x.parent.name, x.stem) == match.groups() for x in configs)


def _composed(choices: list[str], folders: list[Path]) -> Any:
    latest = {override_key(choice): choice for choice in choices}
    return OmegaConf.to_container(composed("train", [*latest.values()], folders))


def _set_by_choice(before: Config, after: Config, stored: Config) -> Config:
    """The settings in which the two choices differ. All others are left to the checkpoint."""
    given = left_open({}, *(key for key in stored if key in after or key not in before))
    for key, value in after.items():
        if all(isinstance(x.get(key), dict) for x in (before, after, stored)):
            given[key] = _set_by_choice(before[key], value, stored[key])
        elif key not in before or before[key] != value:
            given[key] = value
    return given
